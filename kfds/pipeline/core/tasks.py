"""The three ways to a sample: decode a clip, replay a manifest's row, or copy a stored sample."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct, structs

from kfds.clips.clip import Clip, Splits
from kfds.pipeline.core.cuts import Cut
from kfds.pipeline.core.timeline import Timeline
from kfds.store.row import LabelledTime, Row


class Entry(Struct, frozen=True, gc=False):
    """The columns of a row that owe nothing to its pixels."""

    key: str
    source: str
    label: int
    class_name: str
    group: str
    splits: Splits
    metadata: str
    parent: str = ""
    piece: int | None = None
    labels: list[int] | None = None
    segments: list[LabelledTime] | None = None
    frame_labels: list[list[int]] | None = None

    def written_into(self, row: Row) -> Row:
        return structs.replace(row, **structs.asdict(self))

    @classmethod
    def of(cls, row: Row) -> "Entry":
        return cls(*(getattr(row, name) for name in cls.__struct_fields__))

    @property
    def clip_key(self) -> str:
        return self.parent or self.key

    def of_piece(self, cut: Cut, number: int | None) -> "Entry":
        if number is None:
            return self
        return structs.replace(self, key=cut.key(self.key, number), parent=self.key, piece=number)


class StoredSample(Struct, frozen=True, gc=False):
    """A row of a dataset. It is held packed, since a plan may have a million."""

    entry: Entry
    source_sha256: str
    pixel_hash: str
    shard: str | None
    dataset: str  # its folder
    packed_row: bytes

    @classmethod
    def of(cls, row: Row, dataset: str) -> "StoredSample":
        entry = Entry.of(row)
        return cls(entry, row.source_sha256, row.pixel_hash, row.shard, dataset, row.packed())


class Copy(Struct, frozen=True, gc=False):
    entry: Entry  # as it is to be, which may not be as it was
    sample: StoredSample

    def row(self) -> Row:
        row = self.entry.written_into(Row.unpacked(self.sample.packed_row))
        row.pixel_hash = self.sample.pixel_hash
        return row


class Decode(Struct, frozen=True):
    entry: Entry
    clip: Clip
    timeline: Timeline | None = None  # where its dataset has several labels on a clip
    fallback: tuple[Copy, ...] = ()  # its stored samples, which stay unless sound ones replace them

    @classmethod
    def of(cls, clip: Clip, label: int = -1, timeline: Timeline | None = None) -> "Decode":
        annotation = clip.annotation
        entry = Entry(
            key=clip.key,
            source=clip.footage.source,
            label=label,
            class_name=annotation.class_name,
            group=clip.group_name,
            splits=annotation.splits,
            metadata=annotation.metadata,
        )
        return cls(entry, clip, timeline)

    def labelled(self, entry: Entry, row: Row) -> Entry:
        """The entry of one of its pieces, with the labels that lie in that row's stretch."""
        if self.timeline is None:
            return entry
        return structs.replace(entry, **self.timeline.labels_of(row)._asdict())

    @property
    def location(self) -> str:
        return self.clip.footage.location

    @property
    def source_fps(self) -> float | None:
        return self.clip.handling.source_fps


class Replay(Struct, frozen=True, gc=False):
    """Decodes the keyframes that a row names, with no selection."""

    entry: Entry
    location: str
    source_fps: float
    pixel_hash: str
    packed_row: bytes


Task = Decode | Replay | Copy
WorkerTask = Decode | Replay


def runs_of_one_source(tasks: Iterable[Task]) -> list[list[Task]]:
    return [list(run) for _, run in groupby(tasks, key=lambda task: task.entry.source)]


def for_workers(tasks: Iterable[Task]) -> list[WorkerTask]:
    return [task for task in tasks if not isinstance(task, Copy)]


def worker_batches(tasks: Iterable[Task]) -> list[list[WorkerTask]]:
    """A worker gets a source's tasks together, so that it is decoded once."""
    return [batch for run in runs_of_one_source(tasks) if (batch := for_workers(run))]
