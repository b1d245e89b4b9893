"""What passes between the coordinating process and its workers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kfds.common.text import printable
from kfds.pipeline.spool import Extent, length
from kfds.store.header import Failure

if TYPE_CHECKING:  # the pool imports this module before the slow libraries are loaded
    from kfds.clips.clip import Clip
    from kfds.disk.locations import Stamp
    from kfds.options.building import Settings
    from kfds.selection.method import Excerpt
    from kfds.selection.selector import Selector
    from kfds.store.row import Row


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker is told once: what to do with every job."""

    settings: Settings
    selector: Selector | None  # None in a replay
    max_pixels: int
    dry_run: bool = False
    device: str | None = None


@dataclass(frozen=True)
class SourceJob:
    """One source, with those of its clips that go to one shard."""

    clips: list[Clip]
    spool: str
    excerpt_bytes: int = 0  # for a method's fit: give back this much of it, and build nothing
    cores: int = 1  # that its decoding may use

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

    @property
    def spooled_bytes(self) -> int:
        return sum(length(extents) for _, extents in self.samples)

    @classmethod
    def failed(cls, job: SourceJob, stamp: Stamp, reason: str) -> Outcome:
        # The reason goes into the dataset, which must hold no path of this machine.
        reason = printable(reason.replace(job.location, job.clips[0].source))
        return cls(stamp, failures=[Failure(c.source, c.key, reason) for c in job.clips])
