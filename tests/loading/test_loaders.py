"""Dataset and stream, in one process."""

import os
import pickle
import random
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import simplejpeg
from helpers.datasets import assert_same_sample, keys
from helpers.videos import busy, number_on, psnr, write_video
from hypothesis import given
from hypothesis import strategies as st

import kfds
from kfds.common.arrays import parts


def test_frames_come_one_from_each_equal_part(counting):
    def shown(**options):
        sample = kfds.Dataset(counting, **options)[0]
        assert [number_on(frame) for frame in sample["frames"]] == sample["frame_indices"].tolist()
        assert sample["timestamps"] == pytest.approx(sample["frame_indices"] / 25)
        return sample["frame_indices"].tolist()

    assert shown() == list(range(1, 40, 2))
    assert shown(frames=4) == [5, 15, 25, 35]
    assert shown(frames=40) == sorted(shown() * 2)
    random.seed(0)
    draws = np.array([shown(frames=4, sampling="random") for _ in range(40)])
    assert (draws // 10).tolist() == [[0, 1, 2, 3]] * 40
    assert len(np.unique(draws)) == 20
    assert_same_sample(
        next(iter(kfds.stream(counting, frames=3))), kfds.Dataset(counting, frames=3)[0]
    )


@given(st.integers(1, 60), st.integers(1, 60))
def test_parts_are_ordered_and_cover_the_clip(length, count):
    flat = [index for part in parts(length, count) for index in part]
    assert min(map(len, parts(length, count))) > 0
    assert flat == sorted(flat)
    assert set(flat) == set(range(length))


@pytest.mark.parametrize("size", [16, 100, 300])
def test_size_scales_and_centre_crops(tmp_path, size):
    frames = busy(2, 120, 200)
    write_video(tmp_path / "in" / "v.mp4", frames)
    out = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o").path
    sample = kfds.Dataset(out, size=size, transform=lambda frames: frames[0])[0]
    expected = cv2.resize(frames[0, :, 40:160], (size, size), interpolation=cv2.INTER_AREA)
    assert psnr(sample["frames"], expected) > 22


def test_only_the_returned_frames_are_decoded(jpeg_dataset, monkeypatch):
    calls, decode = [], simplejpeg.decode_jpeg
    monkeypatch.setattr(
        simplejpeg, "decode_jpeg", lambda *a, **k: calls.append(1) or decode(*a, **k)
    )
    assert len(kfds.Dataset(jpeg_dataset, frames=3)[-1]["frames"]) == len(calls) == 3


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"split": "tset"}, "train, val"),
        ({"fold": 2}, "1 to 1"),
        ({"frames": 0}, "at least 1"),
        ({"sampling": "x"}, "random"),
    ],
)
def test_wrong_arguments_say_what_is_allowed(dataset, options, allowed):
    with pytest.raises(kfds.InputError, match=allowed):
        kfds.Dataset(dataset, **options)


def test_collate_pads_in_time(dataset):
    samples = list(kfds.Dataset(dataset, "test"))
    batch = kfds.collate(samples)
    assert batch["key"] == keys(samples)
    assert batch["frames"].shape == (3, 22, 48, 64, 3)
    for frames, length, sample in zip(batch["frames"], batch["lengths"], samples, strict=True):
        np.testing.assert_array_equal(frames[:length], sample["frames"])
        assert np.count_nonzero(frames[length:]) == 0


def test_loading_needs_no_torch(dataset):
    script = (
        "import sys; sys.modules['torch'] = None; import kfds\n"
        f"path = {str(dataset)!r}\n"
        "batch = kfds.collate([*kfds.stream(path, shuffle=True), kfds.Dataset(path)[0]])\n"
        "print(type(batch['frames']).__name__, len(batch['key']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ndarray 13\n"


@pytest.mark.parametrize("loader", [kfds.Dataset, kfds.stream])
def test_a_dataset_that_changes_under_a_reader_is_an_error(dataset, demo, tmp_path, loader):
    out = shutil.copytree(dataset, tmp_path / "o")
    data = loader(out, "train")
    for_a_worker = pickle.dumps(data)
    os.utime(out / "manifest.arrow", (1, 1))  # which changes nothing
    assert keys(data) == keys(pickle.loads(for_a_worker))
    shutil.rmtree(out)
    shutil.copytree(demo, out)
    for read in (lambda: keys(data), lambda: pickle.loads(for_a_worker)):
        with pytest.raises(kfds.InputError, match="changed since it was opened"):
            read()
