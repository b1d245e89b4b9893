"""Large files are known by their index and a sample of their bytes."""

import hashlib
from contextlib import contextmanager
from dataclasses import replace

import pytest
from helpers.datasets import manifest_rows
from helpers.files import contents
from helpers.internals import request, watch_decoding
from helpers.training import train
from helpers.videos import busy, write_video

import kfds
from kfds.disk import identity, mp4

BUILD = {"method": "uniform", "frames": 2, "ignore_looks": True}


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(mp4, "LARGE_BYTES", 1)
    monkeypatch.setattr(identity, "SAMPLE_BYTES", 4)


@pytest.fixture
def root(tmp_path):
    for number in range(8):
        write_video(tmp_path / "in" / "ab"[number % 2] / f"{number}.mp4", busy(12, seed=number))
    return tmp_path / "in"


@contextmanager
def as_an_earlier_kfds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            request, "by_folders_rules", lambda given, *_: replace(given, sampled_hashes=False)
        )
        yield


def hashes(path):
    return {row["source"]: row["source_sha256"] for row in manifest_rows(path)}


@pytest.mark.parametrize("name", ["v.mp4", "v.mov"])
def test_one_changed_frame_changes_the_hash(tmp_path, name):
    frames = busy(30)
    before = identity.sampled_sha256(str(write_video(tmp_path / name, frames)))
    frames[17, :8, :8] = 255
    assert identity.is_sampled(before)
    assert identity.sampled_sha256(str(write_video(tmp_path / name, frames))) != before


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("v.mkv", "libx264", "yuv420p"),
        ("v.mov", "prores", "yuv422p10le"),
        ("v.avi", None, "yuv420p"),
    ],
)
def test_other_files_are_hashed_whole(tmp_path, name, codec, pixels):
    video = write_video(tmp_path / name, busy(9), codec, pix_fmt=pixels)
    assert identity.sha256(str(video), True) == hashlib.sha256(video.read_bytes()).hexdigest()


def test_a_renamed_file_is_known_in_an_update_and_a_replay(root, tmp_path, monkeypatch):
    path = kfds.build("folder", root=root, out=tmp_path / "o", **BUILD).path
    assert all(map(identity.is_sampled, hashes(path).values()))
    (root / "a/0.mp4").rename(root / "a/new.mp4")
    again = kfds.build(from_manifest=path, root=root, out=tmp_path / "again").path
    assert contents(again / "shards") == contents(path / "shards")
    decoded = watch_decoding(monkeypatch)
    kfds.build("folder", root=root, out=path, update=True)
    assert decoded == []


def test_an_earlier_dataset_keeps_its_whole_hashes(root, tmp_path, monkeypatch):
    with as_an_earlier_kfds():
        path = kfds.build("folder", root=root, out=tmp_path / "o", **BUILD).path
    again = kfds.build(from_manifest=path, root=root, out=tmp_path / "again").path
    assert contents(again / "shards") == contents(path / "shards")
    decoded = watch_decoding(monkeypatch)
    kfds.build("folder", root=root, out=again, update=True)
    kfds.build("folder", root=root, out=path, **BUILD)
    write_video(root / "a/new.mp4", busy(12, seed=99))
    kfds.build("folder", root=root, out=path, update=True)
    assert decoded == ["a/new.mp4"]
    assert hashes(path) == {
        source: hashlib.sha256((root / source).read_bytes()).hexdigest() for source in hashes(path)
    }


def test_datasets_of_both_kinds_merge_and_replay(root, tmp_path):
    with as_an_earlier_kfds():
        old = kfds.build("folder", root=root, out=tmp_path / "old", classes=["a"], **BUILD).path
    new = kfds.build("folder", root=root, out=tmp_path / "new", classes=["b"], **BUILD).path
    merged = kfds.merge([old, new], out=tmp_path / "merged")
    assert "shows only by its name" in merged.summary
    again = kfds.build(from_manifest=merged.path, root=root, out=tmp_path / "again").path
    assert contents(again / "shards") == contents(merged.path / "shards")


def test_no_leak_hides_between_the_two_kinds(root, tmp_path, tiny):
    with as_an_earlier_kfds():
        old = kfds.build("folder", root=root, out=tmp_path / "old", **BUILD).path
    new = kfds.build("folder", root=root, out=tmp_path / "new", holdout=0.5, **BUILD).path
    with pytest.raises(kfds.InputError, match="both sides"):
        kfds.merge([old, new], out=tmp_path / "merged")
    run = train(old, tmp_path / "run", epochs=1, **tiny)
    with pytest.raises(kfds.InputError, match="trained on"):
        kfds.evaluate(run.path, new)
