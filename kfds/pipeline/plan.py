"""Dealing clips to shards, before anything is decoded."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from kfds.clips.clip import Clip, Listing
from kfds.clips.keys import stable_uniform
from kfds.disk.locations import Stamp
from kfds.store.header import Header, Shard, count_splits
from kfds.store.row import Row


@dataclass
class ShardPlan:
    """Clips that are in the same split in every fold, so that a split is a list of shards."""

    name: str
    sources: list[list[Clip]]  # the clips of each source
    kept: Shard | None = None  # what a dataset has under this name, if that is right as it is

    @property
    def path(self) -> str:
        return f"shards/{self.name}.tar"

    @property
    def splits(self) -> tuple[str, ...]:
        return self.sources[0][0].splits

    @property
    def to_decode(self) -> list[list[Clip]]:
        return [clips for clips in self.sources if not clips[0].stored_in]

    @property
    def clips(self) -> Iterator[Clip]:
        return (clip for clips in self.sources for clip in clips)

    def __len__(self) -> int:
        return sum(map(len, self.sources))


@dataclass
class Plan:
    header: Header  # without the results, but for those that it takes over
    shards: list[ShardPlan]
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of sources whose samples are copied
    updates: Header | None = None  # the dataset that it brings in line with its sources
    only_retries: bool = False  # that one is, unless a failed clip now builds
    refits: bool = False  # what that one's method has fitted cannot be kept

    @property
    def clips(self) -> Iterator[Clip]:
        return (clip for shard in self.shards for clip in shard.clips)

    @property
    def sources(self) -> Iterator[list[Clip]]:
        return (clips for shard in self.shards for clips in shard.to_decode)

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    def split_counts(self) -> list[dict[str, int]]:
        counts: Counter[tuple[str, ...]] = Counter()
        for shard in self.shards:
            counts[shard.splits] += len(shard)
        return count_splits(self.header.folds, counts)

    def class_counts(self) -> list[dict[str, int]]:
        counts: list[Counter[str]] = [Counter() for _ in self.header.class_names]
        for clip in (clip for clip in self.clips if clip.label >= 0):
            counts[clip.label][clip.splits[0]] += 1
        return list(map(dict, counts))


def described_by(header: Header, listing: Listing, plan: str) -> Header:
    facts = {name: getattr(listing, name) for name in ("class_names", "folds", "notes", "joined")}
    return msgspec.structs.replace(header, plan=plan, **facts)


def stored_clip(row: Row, dataset: str) -> Clip:
    """The plan to copy a row's sample from a dataset, with what the row now says."""
    facts = {name: getattr(row, name) for name in ("key", "source", "label", "group", "splits")}
    return Clip(
        name=row.source, metadata=row.metadata, replay=row.packed(), stored_in=dataset, **facts
    )


def by_source(clips: list[Clip]) -> list[list[Clip]]:
    sources = defaultdict(list)
    for clip in clips:
        sources[clip.source, clip.stored_in].append(clip)
    return list(sources.values())


def seeded_sample(sources: list[list[Clip]], count: int, seed: int) -> list[list[Clip]]:
    return random.Random(seed).sample(sources, min(count, len(sources)))


def assign_shards(clips: list[Clip], shard_size: int, seed: int) -> list[ShardPlan]:
    """Shuffle sources by the seed and fill shards evenly, never parting a source's clips."""
    sets: dict[tuple[str, ...], list[Clip]] = defaultdict(list)
    for clip in clips:
        sets[clip.splits].append(clip)
    shards = []
    for number, splits in enumerate(sorted(sets)):
        # By key, not by path, so that every copy of a dataset gives the same order.
        sources = sorted(by_source(sets[splits]), key=lambda own: stable_uniform(seed, own[0].key))
        total = sum(map(len, sources))
        count, dealt = -(-total // shard_size), 0
        filling: dict[int, list[list[Clip]]] = defaultdict(list)
        for own in sources:
            filling[dealt * count // total].append(own)
            dealt += len(own)
        prefix = splits[0] if len(splits) == 1 else f"set{number:02}"
        shards += [ShardPlan(f"{prefix}-{n:05}", own) for n, own in enumerate(filling.values())]
    return shards


def digest(shards: list[ShardPlan], class_names: list[str]) -> str:
    """Changes with anything about the clip list that reaches the dataset."""
    hasher = hashlib.sha256(msgspec.msgpack.encode(class_names))
    for shard in shards:
        facts = [(c.key, c.source, c.label, c.group, c.splits, c.metadata) for c in shard.clips]
        hasher.update(msgspec.msgpack.encode((shard.name, facts)))
    return hasher.hexdigest()
