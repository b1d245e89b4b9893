"""--snap."""

import av
import numpy as np
import pytest
from helpers.datasets import manifest_rows
from helpers.videos import number_on, numbered, write_video

import kfds
from kfds.selection.snapping import snapped

EVERY_30 = {"x264-params": "keyint=30:min-keyint=30:scenecut=0"}


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "in" / "v.mp4", numbered(200), options=EVERY_30)


@pytest.mark.parametrize("seed", range(50))
def test_each_frame_takes_the_nearest_key_frame_of_its_part(seed):
    rng = np.random.default_rng(seed)
    frames = np.sort(rng.choice(60, rng.integers(1, 12), replace=False))
    keys = np.sort(rng.choice(np.arange(-10, 70), rng.integers(0, 15), replace=False))
    expected = []
    for frame in frames:
        part = [k for k in keys if 0 <= k < 60 and min(frames, key=lambda f: abs(f - k)) == frame]
        expected.append(min(part, key=lambda key: abs(key - frame), default=frame))
    assert snapped(frames, keys, 60).tolist() == expected


def test_a_build_stores_key_frames_with_their_true_numbers(video, tmp_path):
    with av.open(video) as container:
        keys = [number for number, frame in enumerate(container.decode()) if frame.key_frame]
    options = {"method": "uniform", "frames": 4, "snap": True}
    path = kfds.build("folder", root=video.parent, out=tmp_path / "o", **options).path
    [row] = manifest_rows(path)
    assert row["frame_indices"] == [30, 60, 120, 180]
    assert set(row["frame_indices"]) <= set(keys)
    assert row["timestamps"] == [1.2, 2.4, 4.8, 7.2]
    assert list(map(number_on, kfds.Dataset(path)[0]["frames"])) == row["frame_indices"]
    assert kfds.select(video, like=path).frame_indices.tolist() == row["frame_indices"]


def test_a_scan_looks_at_key_frames(video):
    seen = []

    def first(frames, k, timestamps):
        seen.extend(timestamps)
        return range(k)

    kfds.select(video, method=first, frames=1, scan_fps=0.5, snap=True)
    assert seen == [0, 2.4, 3.6, 6]


def test_a_method_that_looks_at_every_frame_cannot_snap(video):
    with pytest.raises(kfds.InputError, match="--scan-fps"):
        kfds.select(video, method="motion", snap=True)


def test_a_slow_sparse_build_mentions_it(video, tmp_path, monkeypatch):
    monkeypatch.setattr("kfds.pipeline.result.SLOW_SECONDS", 0)

    def mentions(out, **options):
        built = kfds.build("folder", root=video.parent, out=tmp_path / out, **options)
        return "--snap may" in built.summary

    assert mentions("sparse", scan_fps=0.5, frames=2)
    assert not mentions("snapped", scan_fps=0.5, frames=2, snap=True)
    assert not mentions("dense", method="uniform")
