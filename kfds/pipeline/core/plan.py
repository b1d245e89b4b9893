"""What a dataset is to hold, shard by shard, before anything is decoded."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple, TypeVar

import msgspec

from kfds.clips.clip import Clip, Splits
from kfds.clips.keys import stable_uniform
from kfds.clips.listing import Listing
from kfds.clips.segments import BACKGROUND, segments_of
from kfds.pipeline.core.stored import Stored
from kfds.pipeline.core.tasks import Decode, Task, WorkerTask, worker_batches
from kfds.pipeline.core.timeline import Timeline
from kfds.store.header import Failure, Header, Shard

Item = TypeVar("Item")


@dataclass(frozen=True)
class ShardPlan:
    """Clips that are in the same split in every fold, so that a split is a list of shards."""

    name: str  # empty for an update's new shards, until it is known which old ones stay
    splits: Splits
    tasks: list[Task]
    failures: list[Failure] = field(default_factory=list)  # earlier ones, which stand
    kept: bool = False  # it is stored already, and right as it is

    @property
    def path(self) -> str:
        return f"shards/{self.name}.tar"


class Predecessor(NamedTuple):
    """The finished dataset in the output folder, of which a plan keeps what it can."""

    header: Header
    stored: Stored
    is_outdated: bool = False  # even if each of its shards can stay


@dataclass(frozen=True)
class Plan:
    header: Header  # without the results
    shards: list[ShardPlan]
    predecessor: Predecessor | None = None
    is_fitted: bool = False  # the header has taken over what the predecessor's method fitted

    @property
    def is_update(self) -> bool:
        """Whether it makes a new revision, and so does not only complete its predecessor."""
        return bool(self.predecessor and self.header.revision > self.predecessor.header.revision)

    @property
    def changes_nothing(self) -> bool:
        """Once it has been reconciled with its predecessor."""
        is_outdated = self.predecessor is None or self.predecessor.is_outdated
        return not is_outdated and all(shard.kept for shard in self.shards)

    @property
    def to_write(self) -> list[ShardPlan]:
        return [shard for shard in self.shards if shard.tasks and not shard.kept]

    @property
    def tasks(self) -> Iterator[Task]:
        return (task for shard in self.shards for task in shard.tasks)

    @property
    def timelines(self) -> dict[str, Timeline]:
        """By their clips' keys, before the plan is reconciled."""
        decoding = (task for task in self.tasks if isinstance(task, Decode))
        return {task.entry.key: task.timeline for task in decoding if task.timeline}

    @property
    def batches(self) -> list[list[WorkerTask]]:
        return [batch for shard in self.shards for batch in worker_batches(shard.tasks)]


def decode_tasks(listing: Listing) -> list[Decode]:
    labels = {name: label for label, name in enumerate(listing.class_names)}
    has_several = any(clip.annotation.segments is not None for clip in listing.clips)

    def task(clip: Clip) -> Decode:
        label, timeline = labels.get(clip.annotation.class_name, -1), None
        if has_several:
            spans = [(labels[segment.class_name], segment.span) for segment in segments_of(clip)]
            background = labels.get(BACKGROUND, -1) if label >= 0 else -1
            timeline = Timeline(spans, listing.class_names, background)
        return Decode.of(clip, label, timeline)

    return list(map(task, listing.clips))


def described_by(header: Header, listing: Listing, plan: str) -> Header:
    return msgspec.structs.replace(
        header,
        plan=plan,
        class_names=listing.class_names,
        folds=listing.folds,
        notes=listing.notes,
        looks=listing.looks,
        joined=listing.joined,
    )


def seeded_sample(items: list[Item], size: int, seed: int) -> list[Item]:
    return random.Random(seed).sample(items, min(size, len(items)))


def assign_shards(tasks: Iterable[Task], shard_size: int, seed: int) -> list[ShardPlan]:
    """Shuffle sources by the seed and fill shards evenly, never parting a source's clips."""
    by_splits: dict[Splits, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        by_splits[task.entry.splits][task.entry.source].append(task)
    shards = []
    for number, splits in enumerate(sorted(by_splits)):
        # By key, not by path, so that every copy of a dataset gives the same order.
        sources = sorted(
            by_splits[splits].values(), key=lambda source: stable_uniform(seed, source[0].entry.key)
        )
        total = sum(map(len, sources))
        shard_count, dealt = -(-total // shard_size), 0
        filling: dict[int, list[Task]] = defaultdict(list)
        for source in sources:
            filling[dealt * shard_count // total] += source
            dealt += len(source)
        prefix = splits[0] if len(splits) == 1 else f"set{number:02}"
        for place, members in enumerate(filling.values()):
            shards.append(ShardPlan(f"{prefix}-{place:05}", splits, members))
    return shards


def with_new_names(shards: list[ShardPlan], old: list[Shard]) -> list[ShardPlan]:
    """No shard that an update writes takes an old one's name, so the old dataset stays whole."""
    prefixes = {shard.splits: shard.name.rpartition("-")[0] for shard in old}
    following: dict[str, int] = defaultdict(int)
    for prefix, _, number in (shard.name.rpartition("-") for shard in old):
        following[prefix] = max(following[prefix], int(number) + 1 if number.isdecimal() else 0)

    def renamed(shard: ShardPlan) -> ShardPlan:
        if shard.splits not in prefixes:
            free = (f"set{n:02}" for n in count() if f"set{n:02}" not in prefixes.values())
            prefixes[shard.splits] = shard.splits[0] if len(shard.splits) == 1 else next(free)
        prefix = prefixes[shard.splits]
        following[prefix] += 1
        return replace(shard, name=f"{prefix}-{following[prefix] - 1:05}")

    return [shard if shard.kept or not shard.tasks else renamed(shard) for shard in shards]


def digest(shards: list[ShardPlan], class_names: list[str]) -> str:
    """Changes with anything about the clip list that reaches the dataset."""
    hasher = hashlib.sha256(msgspec.msgpack.encode(class_names))
    for shard in shards:
        entries = (task.entry for task in shard.tasks)
        facts = [(e.key, e.source, e.label, e.group, e.splits, e.metadata) for e in entries]
        hasher.update(msgspec.msgpack.encode((shard.name, facts)))
        for task in shard.tasks:
            if isinstance(task, Decode) and task.timeline:
                hasher.update(msgspec.msgpack.encode(task.timeline.spans))
    return hasher.hexdigest()
