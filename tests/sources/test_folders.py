"""Users' own folders: what their names mean, and what is skipped."""

import errno
import os

import pytest
from helpers.files import rar_of, touch, zip_of
from helpers.sources import listed
from helpers.videos import busy, write_video

import kfds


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
    assert "skipped .dav files" in result.summary
    assert "knows: LICENSE" in result.summary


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
