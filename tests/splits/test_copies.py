"""Copies and re-encodings, and looks by a network."""

import shutil

import cv2
import numpy as np
import pytest
from helpers.datasets import manifest_rows
from helpers.videos import busy, shot, spoil, texture, write_video

import kfds
from kfds.splits.copies import copies_among


@pytest.fixture
def root(tmp_path):
    """One video three times, and four that one fixed camera filmed."""
    root, frames = tmp_path / "in", busy(30, 96, 128)
    write_video(root / "a" / "original.mp4", frames)
    write_video(root / "a" / "small.avi", [cv2.resize(frame, (64, 48)) for frame in frames])
    write_video(root / "b" / "poor.mp4", frames, options={"crf": "32"})
    for number in range(4):
        frames = np.stack([texture(48, 64, 5)] * 30)
        for step, frame in enumerate(frames):
            frame[12 * number :, 2 * step :][:10, :4] = 0
        write_video(root / "ab"[number % 2] / f"camera{number}.mp4", frames)
    return root


@pytest.mark.parametrize("options", [{}, {"method": "uniform", "holdout": 0.3}])
def test_they_are_counted_wherever_kfds_has_looked(root, tmp_path, options):
    summary = kfds.build("folder", root=root, out=tmp_path / "o", **options).summary
    assert "2 of the clips; see --drop-duplicates" in summary


def test_a_reencoding_across_a_given_split_is_named(root, tmp_path):
    rows = [{"path": "a/original.mp4", "split": "train"}, {"path": "b/poor.mp4", "split": "test"}]
    summary = kfds.build(rows, root=root, out=tmp_path / "o").summary
    assert "the same footage in different splits: a/original.mp4 = b/poor.mp4" in summary


def test_the_best_is_kept_unless_a_worse_one_is_stored_already(root, tmp_path):
    def kept(**options):
        kfds.build("folder", root=root, out=tmp_path / "o", drop_duplicates=True, **options)
        sources = [row["source"] for row in manifest_rows(tmp_path / "o")]
        assert sum("camera" in source for source in sources) == 4
        return [source for source in sources if "camera" not in source]

    aside = shutil.move(root / "a" / "original.mp4", tmp_path)
    assert kept() == ["b/poor.mp4"]
    shutil.move(aside, root / "a")
    assert kept(update=True) == ["b/poor.mp4"]
    assert kept(overwrite=True) == ["a/original.mp4"]
    assert "2 duplicates dropped" in kfds.info(tmp_path / "o").summary


def test_a_range_that_only_the_worse_copy_has_stays(root, tmp_path):
    listed = [("a/original.mp4", 0), ("b/poor.mp4", 0), ("b/poor.mp4", 0.5)]
    rows = [{"path": path, "start": start, "end": start + 0.5} for path, start in listed]
    kfds.build(rows, root=root, out=tmp_path / "o", drop_duplicates=True)
    found = {(row["source"], row["start_frame"] > 0) for row in manifest_rows(tmp_path / "o")}
    assert found == {("a/original.mp4", False), ("b/poor.mp4", True)}


def test_a_renamed_copy_is_still_the_one_that_is_stored(root, tmp_path):
    aside = shutil.move(root / "a" / "original.mp4", tmp_path)
    kfds.build(root, out=tmp_path / "o", drop_duplicates=True)
    shutil.move(aside, root / "a")
    (root / "b" / "poor.mp4").rename(root / "b" / "renamed.mp4")
    updated = kfds.build(root, out=tmp_path / "o", update=True)
    assert list(updated.changes) == ["moved"]
    assert "check the class of copies that had another: a/original.mp4" in updated.summary


def test_a_sound_copy_beats_a_larger_damaged_one(tmp_path):
    frames = busy(30, 96, 128)
    spoil(write_video(tmp_path / "in/a/big.avi", frames), 27)
    write_video(tmp_path / "in/a/sound.mp4", [cv2.resize(frame, (64, 48)) for frame in frames])
    built = kfds.build(tmp_path / "in", out=tmp_path / "o", drop_duplicates=True)
    assert [row["source"] for row in manifest_rows(built.path)] == ["a/sound.mp4"]
    assert not built.failures


@pytest.mark.parametrize(
    ("first", "second", "per_video"),
    [
        ({"split": "unused"}, {"split": "train"}, False),
        ({"label": "a", "start": 0, "end": 0.5}, {"label": "b", "start": 0.5, "end": 1}, True),
    ],
)
def test_a_use_that_only_the_worse_copy_has_stays(root, tmp_path, first, second, per_video):
    rows = [{"path": "a/original.mp4", **first}, {"path": "b/poor.mp4", **second}]
    kfds.build(rows, root=root, out=tmp_path / "o", drop_duplicates=True, per_video=per_video)
    assert len(manifest_rows(tmp_path / "o")) == 2


def test_copies_are_found_among_many_without_comparing_all():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 5, (20_000, 96))
    values[-100:] = values[:100] + rng.normal(0, 0.4, (100, 96))
    found = copies_among([row.astype("<f2").tobytes() for row in values], [10.0] * len(values))
    assert found == [[number, 19_900 + number] for number in range(100)]


def test_a_networks_looks_keep_the_takes_of_a_scene_together(tiny_network, tmp_path):
    for scene in range(12):
        for take in range(3):
            write_video(tmp_path / "in" / "a" / f"{scene}-{take}.avi", shot(scene, take))
    options = {"root": tmp_path / "in", "kfold": 3, "method": "uniform", "format": "none"}
    built = kfds.build("folder", out=tmp_path / "o", looks=tiny_network, **options)
    rows = manifest_rows(built.path)
    assert len({(row["source"].split("-")[0], row["group"]) for row in rows}) == 12
    assert "--looks" not in built.summary
    assert "or try --looks" in kfds.build("folder", out=tmp_path / "p", **options).summary
    with pytest.raises(kfds.InputError, match="--looks is for --holdout or --kfold"):
        kfds.build("folder", root=tmp_path / "in", out=tmp_path / "q", looks=tiny_network)
