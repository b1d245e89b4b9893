"""What passes between the coordinating process and its workers."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from kfds.common.text import printable
from kfds.errors import InputError
from kfds.pipeline.spool import SpoolRange, length
from kfds.store.header import Failure

if TYPE_CHECKING:  # the pool imports this module before the slow libraries are loaded
    from kfds.common.arrays import Array
    from kfds.disk.locations import Stamp
    from kfds.options.building import Settings
    from kfds.pipeline.core.tasks import Entry, WorkerTask
    from kfds.selection.method import Excerpt
    from kfds.selection.selector import Selector
    from kfds.store.row import Row


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker is told once, for all the jobs that follow."""

    settings: Settings
    selector: Selector | None  # None where nothing is selected
    max_pixels: int
    device: str | None = None
    may_cache: bool = True
    named_parts: Mapping[str, int] = field(default_factory=dict)
    keeps_tails: bool = False  # a window that its recording ends in, which a build drops


class PackedSetup(NamedTuple):
    """A setup, with what is needed to find a user's method in another process."""

    paths: list[str]
    pickled: bytes

    @classmethod
    def of(cls, setup: WorkerSetup) -> PackedSetup:
        import cloudpickle

        try:
            return cls([os.path.abspath(path) for path in sys.path], cloudpickle.dumps(setup))
        except Exception as error:
            raise InputError(f"The method cannot be sent to worker processes: {error}.") from error


class Reply(Enum):
    HEARTBEAT = auto()
    FETCHED = auto()
    SETTING_UP = auto()
    DONE = auto()
    ERROR = auto()
    ENDED = auto()  # its pipe has closed


@dataclass(frozen=True)
class Job:
    """Work on one source."""

    tasks: Sequence[WorkerTask]
    spool: str  # a file for what it encodes, in a folder for anything else that is temporary
    cores: int = 1  # that its decoding may use

    @property
    def location(self) -> str:
        return self.tasks[0].location


@dataclass(frozen=True)
class BuildJob(Job):
    """Gives each task's samples."""


@dataclass(frozen=True, kw_only=True)
class ExcerptJob(Job):
    """Gives described frames, for a method's fit."""

    max_bytes: int


@dataclass(frozen=True, kw_only=True)
class GlimpseJob(Job):
    """Gives a Glimpse of its one clip, by which looks are compared."""

    side: int


class Glimpse(NamedTuple):
    thumbnails: Array  # a few, in colour
    signature: bytes
    seconds: float
    pixels: int  # of a frame
    damaged: bool


class Built(NamedTuple):
    """What came of one task: for it, or for each of its pieces, a row or a failure."""

    samples: list[tuple[Row, list[SpoolRange]]]
    failures: list[Failure]


@dataclass
class Outcome:
    stamp: Stamp
    built: dict[str, Built] = field(default_factory=dict)  # by its task's key
    excerpts: list[Excerpt] = field(default_factory=list)
    glimpse: Glimpse | None = None
    seconds: float = 0

    @property
    def samples(self) -> list[tuple[Row, list[SpoolRange]]]:
        return [sample for built in self.built.values() for sample in built.samples]

    @property
    def spooled_bytes(self) -> int:
        return sum(length(ranges) for _, ranges in self.samples)

    @classmethod
    def failed(cls, job: Job, stamp: Stamp, reason: str) -> Outcome:
        # The reason goes into the dataset, which must hold no path of this machine.
        reason = printable(reason.replace(job.location, job.tasks[0].entry.source))
        entries = (task.entry for task in job.tasks)
        return cls(stamp, {e.key: Built([], [failure_of(e, reason)]) for e in entries})


def failure_of(entry: Entry, reason: str, piece_key: str = "") -> Failure:
    """Of the task with this entry, or of one of the pieces that it was cut into."""
    if piece_key in ("", entry.key):
        return Failure(entry.source, entry.key, reason, splits=entry.splits)
    return Failure(entry.source, piece_key, reason, piece_of=entry.key, splits=entry.splits)
