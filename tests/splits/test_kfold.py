"""--kfold."""

from collections import Counter

import pytest
from helpers.sources import split_of
from hypothesis import given
from hypothesis import strategies as st

import kfds


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=5, max_size=12), min_size=1, max_size=4),
    st.integers(2, 5),
    st.integers(0, 9),
)
def test_folds_test_each_group_once_and_each_class_in_each(classes, folds, seed):
    members = [
        (f"{label}-{group}", str(label))
        for label, sizes in enumerate(classes)
        for group, size in enumerate(sizes)
        for _ in range(size)
    ]
    listing = split_of(members, kfold=folds, seed=seed)
    clips = listing.clips
    assert [note for note in listing.notes if "too few groups" in note] == []
    for clip in clips:
        assert sorted(clip.splits) == ["test"] + ["train"] * (folds - 1)
    assert len({(clip.group, clip.splits) for clip in clips}) == sum(map(len, classes))
    tested = Counter((int(clip.class_name), clip.splits.index("test")) for clip in clips)
    for label, sizes in enumerate(classes):
        counts = [tested[label, fold] for fold in range(folds)]
        assert min(counts) > 0
        assert max(counts) - min(counts) <= max(sizes)


def test_too_few_groups_are_refused_or_noted():
    members = [(str(n), name) for n, name in enumerate("aabbb")]
    assert "1 class (a)" in split_of(members, kfold=3).notes[0]
    with pytest.raises(kfds.InputError, match="the clips are of 5"):
        split_of(members, kfold=6)
