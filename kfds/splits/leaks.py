"""The one check for leaks: whether two sides share a group, or frames of the same footage."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate, combinations
from typing import Generic, NamedTuple, TypeVar

from kfds.clips.clip import WHOLE, Span

Owner = TypeVar("Owner")
Other = TypeVar("Other")


class Claim(NamedTuple, Generic[Owner]):
    """A clip's hold on something that no other side may have: a group, or a range of footage."""

    owner: Owner
    identity: Hashable
    span: Span = WHOLE


def clashes(
    claims: Iterable[Claim[Owner]], others: Iterable[Claim[Other]]
) -> Iterator[tuple[Claim[Owner], Claim[Other]]]:
    """Each of `claims` that overlaps any of `others`, with one that it overlaps.

    A range in frames and one in seconds cannot be compared, so they count as overlapping.
    """
    held: dict[Hashable, list[Claim[Other]]] = defaultdict(list)
    for other in others:
        held[other.identity].append(other)
    ranges: dict[Hashable, _Ranges[Other]] = {}
    for claim in claims:
        if claim.identity in held:
            if claim.identity not in ranges:
                ranges[claim.identity] = _Ranges(held[claim.identity])
            if found := ranges[claim.identity].overlapping(claim.span):
                yield claim, found


def clashes_between(
    sides: Iterable[list[Claim[Owner]]],
) -> Iterator[tuple[Claim[Owner], Claim[Owner]]]:
    """The same for every two sides. The claim of the later side comes first."""
    for earlier, later in combinations(sides, 2):
        yield from clashes(later, earlier)


class _Ranges(Generic[Owner]):
    """The claims on one identity."""

    def __init__(self, claims: list[Claim[Owner]]) -> None:
        self.by_unit = {claim.span.in_frames: claim for claim in claims}
        claims = sorted(claims, key=lambda claim: claim.span.start)
        self.starts = [claim.span.start for claim in claims]
        # Of the claims up to each, the one that ends last.
        self.longest: list[Claim[Owner]] = list(
            accumulate(claims, lambda *pair: max(pair, key=_end))
        )

    def overlapping(self, span: Span) -> Claim[Owner] | None:
        if in_other_unit := self.by_unit.get(not span.in_frames):
            return in_other_unit
        begun = bisect_left(self.starts, span.end or math.inf)
        if begun and _end(self.longest[begun - 1]) > span.start:
            return self.longest[begun - 1]
        return None


def _end(claim: Claim[Owner]) -> float:
    return claim.span.end or math.inf
