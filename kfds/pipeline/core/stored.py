"""What a folder holds already of the clips that are wanted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kfds.disk.locations import Stamp
from kfds.pipeline.core.tasks import StoredSample
from kfds.store.header import Failure


class Holding(NamedTuple):
    """What one clip gave: a sample or a failure, or one of them for each of its pieces."""

    samples: list[StoredSample]
    failures: list[Failure]
    may_mend: bool = False  # its failures are worth another try
    is_stale: bool = False  # it must be decoded again, whatever its hash

    @property
    def failed_whole(self) -> bool:
        """Any samples are then from an earlier version of its source."""
        return any(not failure.piece_of for failure in self.failures)


@dataclass(frozen=True)
class Stored:
    holdings: Mapping[str, Holding]  # by the key that each clip has today
    shard_lengths: Mapping[str | None, int]  # by path: how many samples each shard has
    # Of today's sources, as far as they are known:
    source_hashes: Mapping[str, str] = field(default_factory=dict)
    stamps: Mapping[str, Stamp] = field(default_factory=dict)

    @classmethod
    def by_key(
        cls, samples: list[StoredSample], failures: Iterable[Failure], wanted: Container[str]
    ) -> "Stored":
        """Where keys are as they were. What is `wanted` may be a clip, or one piece of it."""
        found: dict[str, Holding] = defaultdict(lambda: Holding([], []))
        for sample in samples:
            entry = sample.entry
            found[entry.key if entry.key in wanted else entry.clip_key].samples.append(sample)
        for failure in failures:
            holding = found[failure.planned_key]
            holding.failures.append(failure)
            found[failure.planned_key] = holding._replace(may_mend=True)
        return cls(dict(found), Counter(sample.shard for sample in samples))

    def without_shards(self, paths: Collection[str]) -> "Stored":
        if not paths:
            return self
        holdings = {
            key: holding
            for key, holding in self.holdings.items()
            if not any(sample.shard in paths for sample in holding.samples)
        }
        return replace(self, holdings=holdings)
