"""--holdout: shares, and what stays together."""

import os
import shutil
from collections import Counter
from itertools import combinations

import pytest
from helpers.files import touch
from helpers.sources import listed, split_of
from helpers.videos import busy, write_video
from hypothesis import given
from hypothesis import strategies as st

import kfds


def held_out(groups, share, seed=0):
    """`groups` has a string of one-letter classes for each group."""
    members = [(f"g{number}", name) for number, names in enumerate(groups) for name in names]
    clips = split_of(members, holdout=share, seed=seed).clips
    return [clip for clip in clips if clip.splits == ("test",)]


@given(st.lists(st.integers(2, 40), min_size=1, max_size=6), st.floats(0.1, 0.5), st.integers(0, 9))
def test_holdout_gives_each_class_and_the_whole_their_share(sizes, share, seed):
    groups = [name for name, size in zip("abcdef", sizes, strict=False) for _ in range(size)]
    test = Counter(clip.class_name for clip in held_out(groups, share, seed))
    assert test.total() == max(1, int(share * sum(sizes) + 0.5))
    for name, size in Counter(groups).items():
        assert abs(test[name] - share * size) < 1.3


@given(st.lists(st.integers(1, 9), min_size=2, max_size=8), st.floats(0.1, 0.6))
def test_holdout_comes_as_near_as_whole_groups_allow(sizes, share):
    quota = max(1, int(share * sum(sizes) + 0.5))
    sums = [sum(some) for count in range(1, len(sizes)) for some in combinations(sizes, count)]
    test = held_out(["a" * size for size in sizes], share)
    least = min(abs(total - quota) for total in sums)
    # A small miss is the price of leaving out a group that would be most of the test clips.
    allowed = quota // 5 if 2 * max(sizes) > quota else 0
    assert abs(len(test) - quota) <= max(least, allowed)


@given(st.integers(0, 20), st.integers(1, 10))
def test_new_clips_move_few_old_ones(seed, added):
    before, after = (
        {clip.name for clip in held_out(["a", "b"] * 50 + ["a"] * extra, 0.2, seed)}
        for extra in (0, added)
    )
    new_in_test = sum(int(name.removeprefix("g").partition("-")[0]) >= 100 for name in after)
    # Only as many as it takes to keep the share, given where the new clips fall.
    assert len(before ^ after) - new_in_test == abs(len(after) - len(before) - new_in_test)


def test_holdout_shares_out_groups_of_many_classes():
    test = held_out(["aabc", "abbc", "abcc"] * 10, 0.2)
    assert Counter(clip.class_name for clip in test) == {"a": 8, "b": 8, "c": 8}
    with pytest.raises(kfds.InputError, match="each class is one group"):
        held_out(["aa", "bb"], 0.5)


def test_a_limit_keeps_the_share_and_the_summary_shows_it(tmp_path, cli):
    video = write_video(tmp_path / "v.avi", busy(2)).read_bytes()
    for number in range(100):
        (path := tmp_path / "in" / "ab"[number % 2] / f"{number}.avi").parent.mkdir(
            exist_ok=True, parents=True
        )
        path.write_bytes(video + bytes(2 * number))
    ran = cli("build", "folder", "--root", "in", "--out", "o", "--holdout", 0.2, "--limit", 20)
    assert "a (8 train, 2 test), b (8 train, 2 test)" in ran.out


def sides(root, recipe="folder"):
    return {clip.source: clip.splits for clip in listed(recipe, root, holdout=0.5).clips}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("run/p{}/x.mp4", "walk/P0{}/y.mp4"),
        ("a/{}.avi", "a/{}.mp4"),
        ("a/{}.avi", "a/{}.avi.mp4"),
        ("a/v_Run_g{}_c01.avi.mp4", "a/v_run_g{}_c02.avi.mp4"),
    ],
)
def test_holdout_never_parts_what_belongs_together(tmp_path, first, second):
    touch(tmp_path, *(name.format(n) for name in (first, second) for n in range(20)))
    found = sides(tmp_path)
    for n in range(20):
        assert found[first.format(n)] == found[second.format(n)]
    assert list(found.values()).count(("test",)) == 20


def test_holdout_never_parts_copies_or_spellings_of_a_group(tmp_path):
    touch(tmp_path, *(f"b{n}.mp4" for n in range(20)))
    for n in range(20):
        write_video(tmp_path / f"a{n}.mp4", busy(1, seed=n))
    rows = [f"a{n}.mp4,Ann {n}\nb{n}.mp4,ann  {n:03}\nc{n}.mp4," for n in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["path,group", *rows]))
    for n in range(20):
        shutil.copy(tmp_path / f"a{n}.mp4", tmp_path / f"c{n}.mp4")
    found = sides(tmp_path, tmp_path / "t.csv")
    for n in range(20):
        assert len({found[f"{name}{n}.mp4"] for name in "abc"}) == 1


@pytest.mark.parametrize("broken", ["", "<html>Not found</html>"])
def test_files_that_are_alike_only_in_being_broken_join_no_groups(tmp_path, broken):
    people = ["ann", "bo", "cy", "di"]
    touch(tmp_path, *(f"{label}/{name}/1.mp4" for name in people for label in ("cat", "dog")))
    for name in people:
        (tmp_path / "cat" / name / "failed.mp4").write_text(broken)
    clips = listed("folder", tmp_path, holdout=0.5).clips
    assert {clip.group for clip in clips} == set(people)


def test_holdout_is_stable_for_paths_outside_a_linked_tables_folder(tmp_path):
    names = [f"videos/day1/{n}.mp4" for n in range(20)] + ["videos/day2/x.mp4"]
    touch(tmp_path / "real", *names, "tables/t.csv")
    os.symlink(tmp_path / "real" / "tables", tmp_path / "link")
    found = []
    for rows in (names[:-1], names):
        (tmp_path / "link" / "t.csv").write_text("\n../".join(["path", *rows]))
        clips = listed(tmp_path / "link" / "t.csv", tmp_path / "link", holdout=0.5).clips
        found.append({(clip.key, clip.location, clip.splits) for clip in clips})
    assert len(found[0] - found[1]) <= 1
    for _, location, _ in found[1]:
        assert os.path.exists(location)


def held_out_sizes(sizes, seed):
    """The sizes of the test groups, and the notes."""
    names = [str(group) for group, size in enumerate(sizes) for _ in range(size)]
    listing = split_of([(name, "a") for name in names], holdout=0.2, seed=seed)
    tested = Counter(clip.group for clip in listing.clips if clip.splits == ("test",))
    return list(tested.values()), listing.notes


@pytest.mark.parametrize("others", [[1] * 128, [4] * 32, [9] * 14, [14, 12, 9, 9, 9, 9] * 2])
def test_no_test_class_is_mostly_one_group_where_smaller_ones_will_do(others):
    for seed in range(20):
        sizes, notes = held_out_sizes([22, *others], seed)
        assert 2 * max(sizes) <= sum(sizes)
        assert sum(sizes) == pytest.approx(30, abs=6)
        assert notes == []


def test_a_test_class_that_must_be_one_group_is_named():
    sizes, (note,) = held_out_sizes([6] * 5, 0)
    assert sizes == [6]
    assert "one group is most of the test clips of a (6 of 6)" in note
