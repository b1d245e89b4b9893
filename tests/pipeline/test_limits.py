"""Long videos, large cells, and each stated limit at its edge."""

import gc
import io
import shutil
from collections import namedtuple

import numpy as np
import pytest
from conftest import decoded_here
from videos import busy, write_video

import kfds
from kfds.errors import VideoError
from kfds.pipeline.engines import progress
from kfds.pipeline.worker import encoding
from kfds.video.converter import MAX_JPEG_SIDE, FrameConverter
from kfds.video.h264 import MAX_SIDE, Mp4Writer
from kfds.video.reader import Frame, Video


def test_a_row_of_more_than_65535_keyframes_and_a_caption_of_megabytes(tmp_path, cli):
    levels = [np.full((16, 16, 3), 2 * number, np.uint8) for number in range(101)]
    part = write_video(tmp_path / "s.m2v", levels, "mpeg2video").read_bytes()
    (tmp_path / "v.m2v").write_bytes(part * 650)
    (tmp_path / "t.csv").write_text(f"path,caption\nv.m2v,{'é' * (2 << 20)}")
    sample = kfds.Dataset(kfds.build("t.csv", out="o", method="all", workers=1).path, frames=2)[0]
    assert sample["frame_indices"].tolist() == [16_412, 49_237]
    assert sample["frames"][:, 0, 0, 0] == pytest.approx([100, 100], abs=3)
    assert sample["metadata"] == {"caption": "é" * (2 << 20)}


def test_the_pixel_limit(tmp_path):
    path = str(write_video(tmp_path / "v.mp4", busy(1)))
    with Video(path, 48 * 64) as video:
        assert len(list(video.moments())) == 1
    with pytest.raises(VideoError, match="--max-pixels"):
        Video(path, 48 * 64 - 1)


def test_the_limit_of_a_side():
    frame = Frame.from_ndarray(np.zeros((2, MAX_JPEG_SIDE, 3), np.uint8), "rgb24")
    assert FrameConverter(frame).jpeg(frame, 85).startswith(b"\xff\xd8")
    with pytest.raises(VideoError, match="a side is over"):
        FrameConverter(Frame(MAX_JPEG_SIDE + 1, 2, "rgb24"))


def test_the_limit_of_an_mp4s_side():
    writer = Mp4Writer(io.BytesIO(), MAX_SIDE, 2, {"preset": "ultrafast"}, 6)
    assert len(writer.add(Frame(MAX_SIDE, 2, "yuv420p")) + writer.close()) == 1
    with pytest.raises(VideoError, match="store JPEG"):
        Mp4Writer(io.BytesIO(), MAX_SIDE + 2, 2, {}, 6)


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
    gc.collect()
    gc.disable()
    try:
        decoded_here(write_video(tmp_path / "v.mp4", busy(50)), format="mp4", clip_seconds=0.2)
    finally:
        gc.enable()
    assert most == [1] * 10


def test_a_sources_frames_are_freed_without_the_collector(tmp_path):
    video = write_video(tmp_path / "v.mp4", busy(5))
    gc.collect()
    gc.disable()
    try:
        decoded_here(video, method="norm_rows", format="mp4")
        assert not any(isinstance(thing, Video) for thing in gc.get_objects(0))
    finally:
        gc.enable()


@pytest.mark.parametrize("long_ones", [1, 4])
def test_long_videos_early_in_the_order_are_no_full_disk(tmp_path, monkeypatch, long_ones):
    for number in range(40):
        split, count = ("test", 300) if number < long_ones else ("train", 2)  # test comes first
        write_video(tmp_path / "in" / split / f"{number}.avi", busy(count, seed=number))
    monkeypatch.setattr(progress, "STEPS_PER_SPACE_CHECK", 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(500_000))
    result = kfds.build("folder", root=tmp_path / "in", out=tmp_path / "o", format="jpeg")
    assert len(kfds.Dataset(result.path)) == 40
