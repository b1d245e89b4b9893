"""The search for the test groups of --holdout."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from kfds.common.arrays import Array

UNSETTLED = 12  # groups of a class, of which every combination is tried
MAX_SWEEPS = 4
SMALL_MISS_DIVISOR = 5  # a miss of up to a fifth of a class's quota is small


class HoldoutSearch:
    """Which groups bring each class nearest to its quota. A group is its clips per class."""

    def __init__(
        self,
        groups: list[dict[str, int]],
        totals: dict[str, int],
        quotas: dict[str, int],
        tested: Counter[str],
    ) -> None:
        self.groups, self.totals, self.quotas = groups, totals, quotas
        self.taken: set[int] = set()
        self.counts = {name: tested[name] for name in totals}

    def run(self) -> set[int]:
        by_class = defaultdict(list)
        for number, group in enumerate(self.groups):
            if not self._is_large(group) and self._helps(group):
                self._flip(number)
            for name in group:
                by_class[name].append(number)
        for number, group in enumerate(self.groups):
            if self._is_large(group) and self._helps(group):
                self._flip(number)
        for _ in range(MAX_SWEEPS):
            off = [name for name in sorted(by_class) if self.counts[name] != self.quotas[name]]
            changed = [self._settle(by_class[name]) for name in off]
            if not any(changed):
                break
        return self.taken if any(self.counts.values()) else self._any_spare()

    def _is_large(self, group: dict[str, int]) -> bool:
        """Whether it would be most of a class's test clips, and so decide the class's score."""
        return any(clips > max(1, self.quotas[name] / 2) for name, clips in group.items())

    def _helps(self, group: dict[str, int]) -> bool:
        gain = 0
        for name, clips in group.items():
            if self.counts[name] + clips == self.totals[name]:
                return False
            gain += clips * (2 * (self.quotas[name] - self.counts[name]) - clips)
        return gain > 0

    def _flip(self, number: int) -> None:
        self.taken ^= {number}
        for name, clips in self.groups[number].items():
            self.counts[name] += clips if number in self.taken else -clips

    def _settle(self, numbers: list[int]) -> bool:
        """Try the last groups taken against the first left; whether that changed anything."""
        inside = [number for number in reversed(numbers) if number in self.taken]
        outside = [number for number in numbers if number not in self.taken]
        inside = inside[: max(UNSETTLED // 2, UNSETTLED - len(outside))]
        movable = inside + outside[: UNSETTLED - len(inside)]
        names = sorted({name for number in movable for name in self.groups[number]})
        changes = np.array(
            [[self.groups[n].get(name, 0) for name in names] for n in movable], float
        )
        changes[: len(inside)] *= -1
        counts, quotas, totals = (
            np.array([by_class[name] for name in names])
            for by_class in (self.counts, self.quotas, self.totals)
        )
        flips = _combinations(len(movable))
        counts = counts + flips @ changes
        # Worst is a class that cannot be learnt, then one that is not tested.
        untrained = (counts == totals).sum(axis=1)
        untested = ((counts == 0) & (quotas > 0)).sum(axis=1)
        errors = abs(counts - quotas)
        # Fewer large groups are worth a small miss of the share, but not a greater one.
        misses = np.square(np.maximum(0, errors - quotas // SMALL_MISS_DIVISOR)).sum(axis=1)
        is_large = np.array([self._is_large(self.groups[number]) for number in movable])
        large = flips @ (is_large * np.sign(changes.sum(axis=1)))
        best = np.lexsort((np.square(errors).sum(axis=1), large, misses, untested, untrained))[0]
        for place in np.flatnonzero(flips[best]):
            self._flip(movable[place])
        return bool(best)

    def _any_spare(self) -> set[int]:
        """Where the whole quota went to classes that have no group to spare."""
        for number, group in enumerate(self.groups):
            if all(clips < self.totals[name] for name, clips in group.items()):
                return {number}
        return set()


@cache
def _combinations(count: int) -> Array:
    """[2**count, count] of 0 and 1, those with the fewest ones first."""
    bits = np.arange(2**count)[:, None] >> np.arange(count) & 1
    return np.asarray(bits[np.argsort(bits.sum(axis=1), kind="stable")], float)
