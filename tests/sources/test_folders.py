"""Users' own folders: what their names mean, what is skipped, and --holdout."""

import errno
import os
import shutil
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_downloads import rar_of, zip_of
from test_recipes import listed, touch
from videos import busy, write_video

import kfds
from kfds.clips.clip import Clip
from kfds.splits.holdout import hold_out


def in_folders(root, folders):
    touch(root, *(f"{folder}/{n}.mp4".lstrip("./") for n, folder in enumerate(folders.split())))
    return sorted(listed("folder", root).clips, key=lambda clip: os.path.basename(clip.source))


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (". .", ":train :train"),
        ("cat dog/deep", "cat:train dog:train"),
        ("wrap/cat wrap/dog", "cat:train dog:train"),
        ("Train/dog validation/cat", "dog:train cat:val"),
        ("cat/test dog/train", "cat:test dog:train"),
        ("test train/dog", ":test dog:train"),
        ("bus train", "bus:train train:train"),
        ("invalid valid", "invalid:train valid:train"),
        ("test/videos/b train/videos/a", "b:test a:train"),
        ("test/b train/videos/a train/videos/b", "b:test a:train b:train"),
        ("train/train/cat train/train/dog test/test/cat", "cat:train dog:train cat:test"),
        ("train/train/cat train/train/dog test/test", "cat:train dog:train :test"),
        ("train/train train/bus test/train", "train:train bus:train train:test"),
        ("train_set/cat TestData/cat val-2/dog", "cat:train cat:test dog:val"),
        ("ucf_train/cat ucf_test/dog", "cat:train dog:test"),
        ("train_station test_tube", "train_station:train test_tube:train"),
        ("cat/indoor/test cat/outdoor/train dog/train", "cat:test cat:train dog:train"),
        ("train/raw train/cooked test/raw", "raw:train cooked:train raw:test"),
        ("raw/ann raw/bo cooked/ann cooked/bo", "raw:train raw:train cooked:train cooked:train"),
        ("run run/converted", "run:train run:train"),
        ("train/part1/a train/part1/b test/part2/a", "a:train b:train a:test"),
        ("x/y/train/cat x/y/test/dog", "cat:train dog:test"),
    ],
)
def test_layouts(tmp_path, folders, expected):
    os.symlink(tmp_path, tmp_path / "up")
    os.symlink("itself", tmp_path / "itself")
    clips = in_folders(tmp_path, folders)
    assert [f"{clip.class_name}:{clip.splits[0]}" for clip in clips] == expected.split()


@pytest.mark.parametrize("folders", ["264 265", "cat/ts cat/dv", "gif mod"])
def test_folders_that_are_named_like_formats_hold_other_videos(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/1.{end}" for folder in folders.split() for end in ("mp4", "avi")))
    groups = {clip.source: clip.group for clip in listed("folder", tmp_path).clips}
    first, second = folders.split()
    assert groups[f"{first}/1.mp4"] == groups[f"{first}/1.avi"] != groups[f"{second}/1.mp4"]


def test_numbered_classes_keep_their_order(tmp_path):
    assert [clip.label for clip in in_folders(tmp_path, "10 2")] == [1, 0]


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ("train/a test/a extra", "extra"),
        ("train/a train/b eval/a eval/b", "eval"),
        ("a/train a/eval b/train b/eval", "eval"),
        ("my_train/a my_train/b held_test/a held_test/b", "may be splits or classes"),
        ("covid_test covid_training", "may be splits or classes"),
        ("train eval", "eval"),
        ("train_val/cat train_val/dog test_final/cat", "may be splits or classes"),
        ("train_aug/cat train_aug/dog holdout/cat", "may be splits or classes"),
        ("train/cat train/dog test_public", "test_public"),
        ("split1/train/a split1/test/a split2/train/a", "several folds"),
        ("UCF-101/cat UCF-101/dog docs", "UCF-101 seems to hold the classes"),
        ("cat dog test", "Split folders .test."),
        ("cat/indoor/test cat/indoor dog", "cat/indoor/test"),
        ("videos/cat videos/dog .", "videos seems to hold the classes.*loose files"),
        ("videos/cat videos/dog docs", "videos seems to hold the classes.*docs"),
        ("cat dog .", r"1 loose video \(2.mp4\)"),
    ],
)
def test_ambiguous_layouts_are_refused(tmp_path, folders, cause):
    with pytest.raises(kfds.InputError, match=cause):
        in_folders(tmp_path, folders)


@pytest.mark.parametrize(
    ("folders", "groups"),
    [
        ("run/ann run/bo walk/Ann jump/bo", 2),
        ("run/ann walk/ann jump/bo sit/bo", 2),
        ("run/videos/ann run/videos/ann walk/videos/ann walk/videos/bo", 2),
        ("run/07 run/8 walk/7", 2),
        ("cat/videos cat/videos dog/videos", 3),
        ("train/a/1 train/a/2 test/a/1 test/a/2", 4),
        ("cat/in/train cat/in/train cat/in/test cat/in/test cat/out/test", 5),
    ],
)
def test_subfolders_as_groups(tmp_path, folders, groups):
    assert len({clip.group for clip in in_folders(tmp_path, folders)}) == groups


def test_videos_without_an_extension_build_and_other_files_are_noted(tmp_path):
    touch(tmp_path / "in", "a.txt", "b.dav", "LICENSE")
    for name in ("cat/one", "dog/take 10.30.15"):
        video = write_video(tmp_path / "in" / f"{name}.mp4", busy(3))
        video.rename(video.with_suffix(""))
    result = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", workers=1)
    assert len(kfds.Dataset(result.path)) == 2
    assert "skipped .dav files" in result.summary and "knows: LICENSE" in result.summary


@pytest.mark.parametrize("name", ["bird.zip", "bird.rar", "bird.7z", "bird", "locked"])
def test_a_class_that_cannot_be_reached_is_refused_unless_partial(tmp_path, monkeypatch, name):
    touch(tmp_path, "cat/1.mp4", "locked/1.mp4", "System Volume Information/x")
    (tmp_path / "cat.zip").write_bytes(zip_of({"cat/1.mp4": b"cat/1.mp4"}))
    (tmp_path / "labels.rar").write_bytes(rar_of({"labels.txt": b""}))
    scandir = os.scandir

    def guarded(folder):
        if os.path.basename(folder) in (name, "System Volume Information"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(folder)

    if name == "bird":
        os.symlink("/unmounted/bird", tmp_path / name)
    elif "." in name:
        pack = {"zip": zip_of, "rar": rar_of}.get(name[-3:], lambda members: b"unknown")
        (tmp_path / name).write_bytes(pack({"1.mp4": b"a bird"}))
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        with pytest.raises(kfds.InputError, match=f"where {name} [^,]*: mend that"):
            listed("folder", tmp_path, partial=False)
        (note,) = listed("folder", tmp_path).notes
    assert note.startswith(f"left out: {name} ")


def held_out(groups, share, seed=0):
    """`groups` has a string of one-letter classes for each group."""
    clips = [
        Clip(name=f"{g}-{n}", key="", group=f"g{g}", class_name=name, location=f"/{g}-{n}")
        for g, names in enumerate(groups)
        for n, name in enumerate(names)
    ]
    hold_out(clips, share, seed)
    return [clip for clip in clips if clip.splits == ("test",)]


@given(st.lists(st.integers(2, 40), min_size=1, max_size=6), st.floats(0.1, 0.5), st.integers(0, 9))
def test_holdout_gives_each_class_and_the_whole_their_share(sizes, share, seed):
    groups = [name for name, size in zip("abcdef", sizes, strict=False) for _ in range(size)]
    test = Counter(clip.class_name for clip in held_out(groups, share, seed))
    assert test.total() == max(1, int(share * sum(sizes) + 0.5))
    assert all(abs(test[name] - share * size) < 1.3 for name, size in Counter(groups).items())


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
    new_in_test = sum(int(name[:-2]) >= 100 for name in after)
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
    assert all(found[first.format(n)] == found[second.format(n)] for n in range(20))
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
    assert all(len({found[f"{name}{n}.mp4"] for name in "abc"}) == 1 for n in range(20))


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
    assert all(os.path.exists(location) for _, location, _ in found[1])
