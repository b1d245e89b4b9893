"""Dealing clips to shards, before anything is decoded."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from kfds.sources.clip import Clip, stable_uniform
from kfds.store.header import Header, count_splits


@dataclass
class ShardPlan:
    """Clips that are in the same split in every fold, so that a split is a list of shards."""

    name: str
    sources: list[list[Clip]]  # the clips of each source

    @property
    def path(self) -> str:
        return f"shards/{self.name}.tar"

    @property
    def splits(self) -> tuple[str, ...]:
        return self.sources[0][0].splits

    @property
    def clips(self) -> Iterator[Clip]:
        return (clip for clips in self.sources for clip in clips)

    def __len__(self) -> int:
        return sum(map(len, self.sources))


@dataclass
class Plan:
    header: Header  # without the results
    shards: list[ShardPlan]

    @property
    def sources(self) -> Iterator[list[Clip]]:
        return (clips for shard in self.shards for clips in shard.sources)

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    def split_counts(self) -> list[dict[str, int]]:
        counts: Counter[tuple[str, ...]] = Counter()
        for shard in self.shards:
            counts[shard.splits] += len(shard)
        return count_splits(self.header.folds, counts)

    def class_counts(self) -> list[dict[str, int]]:
        counts: list[Counter[str]] = [Counter() for _ in self.header.class_names]
        for clip in (clip for shard in self.shards for clip in shard.clips if clip.label >= 0):
            counts[clip.label][clip.splits[0]] += 1
        return list(map(dict, counts))


def assign_shards(clips: list[Clip], shard_size: int, seed: int) -> list[ShardPlan]:
    """Shuffle sources by the seed and fill shards evenly, never parting a source's clips."""
    sets: dict[tuple[str, ...], dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips:
        sets[clip.splits][clip.source].append(clip)
    shards = []
    for number, splits in enumerate(sorted(sets)):
        # By key, not by path, so that every copy of a dataset gives the same order.
        sources = sorted(sets[splits].values(), key=lambda own: stable_uniform(seed, own[0].key))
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
