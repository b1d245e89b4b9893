"""What passes between the coordinating process and its workers."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kfds.store.header import Failure
from kfds.text import printable

if TYPE_CHECKING:  # the pool imports this module before the slow libraries are loaded
    from kfds.locations import Stamp
    from kfds.pipeline.spool import Extent
    from kfds.selection.method import Excerpt
    from kfds.selection.registry import Selector
    from kfds.sources.clip import Clip
    from kfds.store.header import Settings
    from kfds.store.row import Row


@dataclass(frozen=True)
class Job:
    """One source, with those of its clips that go to one shard."""

    clips: list[Clip]
    spool: str
    # For --dataset-ratio: give back up to this many thumbnails, and build nothing.
    thumbnails: int = 0

    @property
    def location(self) -> str:
        return self.clips[0].location


@dataclass
class Outcome:
    stamp: Stamp
    samples: list[tuple[Row, list[Extent]]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)
    seconds: float = 0

    @classmethod
    def failed(cls, job: Job, stamp: Stamp, reason: str) -> Outcome:
        # The reason goes into the dataset, which must hold no path of this machine.
        reason = printable(reason.replace(job.location, job.clips[0].source))
        return cls(stamp, failures=[Failure(c.source, c.key, reason) for c in job.clips])


@dataclass(frozen=True)
class Task:
    """What a worker does with each job."""

    settings: Settings
    selector: Selector | None  # None in a replay
    max_pixels: int

    def __call__(self, job: Job, tick: Callable[[], None]) -> Outcome:
        from kfds.pipeline.source import run_source  # only workers need FFmpeg

        started = time.perf_counter()
        outcome = run_source(self, job, tick)
        outcome.seconds = time.perf_counter() - started
        return outcome
