"""Long videos, large cells, and each stated limit at its edge."""

import gc

import numpy as np
import pytest
from helpers.internals import (
    decoded_here,
    descriptor_buffer,
    encoding,
    pretend_free_space,
    scan,
)
from helpers.processes import collector_off
from helpers.videos import busy, numbered, write_video

import kfds
from kfds.video.h264 import Mp4Writer
from kfds.video.reader import Video


def test_a_row_of_more_than_65535_keyframes_and_a_caption_of_megabytes(tmp_path, cli):
    levels = [np.full((16, 16, 3), 2 * number, np.uint8) for number in range(101)]
    part = write_video(tmp_path / "s.m2v", levels, "mpeg2video").read_bytes()
    (tmp_path / "v.m2v").write_bytes(part * 650)
    (tmp_path / "t.csv").write_text(f"path,caption\nv.m2v,{'é' * (2 << 20)}")
    sample = kfds.Dataset(kfds.build("t.csv", out="o", method="all", workers=1).path, frames=2)[0]
    assert sample["frame_indices"].tolist() == [16_412, 49_237]
    assert sample["frames"][:, 0, 0, 0].tolist() == pytest.approx([100, 100], abs=3)
    assert sample["metadata"] == {"caption": "é" * (2 << 20)}


def test_the_limit_of_a_samples_bytes(tmp_path, monkeypatch):
    video = write_video(tmp_path / "v.mp4", busy(5))
    (((row, _),), _) = decoded_here(video)
    for spare, failures in ((0, 0), (-1, 1)):
        monkeypatch.setattr(encoding, "MAX_SAMPLE_BYTES", sum(row.frame_sizes) + spare)
        assert len(decoded_here(video)[1]) == failures


def test_a_finished_piece_keeps_no_encoder(tmp_path, monkeypatch):
    most, close = [], Mp4Writer.close

    def counted(writer):
        most.append(sum(isinstance(thing, Mp4Writer) for thing in gc.get_objects(0)))
        return close(writer)

    monkeypatch.setattr(Mp4Writer, "close", counted)
    with collector_off():
        decoded_here(write_video(tmp_path / "v.mp4", busy(50)), format="mp4", clip_seconds=0.2)
    assert most == [1] * 10


def test_a_sources_frames_are_freed_without_the_collector(tmp_path):
    video = write_video(tmp_path / "v.mp4", busy(5))
    with collector_off():
        decoded_here(video, method="norm_rows", format="mp4")
        assert [thing for thing in gc.get_objects(0) if isinstance(thing, Video)] == []


@pytest.mark.parametrize("long_ones", [1, 4])
def test_long_videos_early_in_the_order_are_no_full_disk(tmp_path, monkeypatch, long_ones):
    for number in range(40):
        split, count = ("test", 300) if number < long_ones else ("train", 2)  # test comes first
        write_video(tmp_path / "in" / split / f"{number}.avi", busy(count, seed=number))
    pretend_free_space(monkeypatch, 500_000, checked_every=4)
    result = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", format="jpeg")
    assert len(kfds.Dataset(result.path)) == 40


@pytest.mark.parametrize("method", ["norm_rows", "action_template", "medoids", "optical_flow"])
def test_a_clip_too_large_to_hold_gives_the_same_samples(tmp_path, monkeypatch, method):
    video = str(write_video(tmp_path / "v.mp4", busy(60)))
    spans = (0, 40, True), (30, 60, True), (35, 37, True)

    def samples():
        return decoded_here(video, *spans, method=method, budget={"frames": 9})[0]

    held = samples()
    monkeypatch.setattr(scan, "HOLD_BYTES", 50_000)
    monkeypatch.setattr(descriptor_buffer, "MEMORY_BYTES", 100)
    assert samples() == held
    assert len(held) == 3


def test_a_sample_over_the_limit_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_SAMPLE_BYTES", 100_000)
    samples, failures = decoded_here(write_video(tmp_path / "v.avi", numbered(2000)))
    assert samples == []
    assert "--clip-seconds" in failures[0].reason
    assert (tmp_path / "v.avi.spool").stat().st_size < 20_000
