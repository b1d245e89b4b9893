"""The check for shared groups and frames, against a plain loop."""

import math

from hypothesis import given
from hypothesis import strategies as st

from kfds.clips.clip import Span
from kfds.splits.leaks import Claim, clashes

spans = st.builds(
    lambda start, length, in_frames: Span(start, length and start + length, in_frames),
    st.integers(0, 20),
    st.none() | st.integers(1, 6),
    st.sampled_from([False] * 5 + [True]),
)
claims = st.lists(st.builds(Claim, st.integers(), st.sampled_from("ab"), spans), max_size=8)


def overlap(first, second):
    a, b = first.span, second.span
    in_time = a.start < (b.end or math.inf) and b.start < (a.end or math.inf)
    return first.identity == second.identity and (in_time or a.in_frames != b.in_frames)


@given(claims, claims)
def test_every_claim_that_overlaps_is_found_with_one_that_it_overlaps(these, those):
    found = list(clashes(these, those))
    assert [claim for claim, _ in found] == [a for a in these if any(overlap(a, b) for b in those)]
    assert [pair for pair in found if not overlap(*pair)] == []
