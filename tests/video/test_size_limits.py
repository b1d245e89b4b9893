"""The largest pictures that can be read and stored."""

import io

import numpy as np
import pytest
from helpers.videos import busy, write_video

import kfds
from kfds.errors import VideoError
from kfds.video.converter import MAX_JPEG_SIDE, FrameConverter
from kfds.video.h264 import MAX_SIDE, Mp4Writer
from kfds.video.reader import Frame, Video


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


def test_a_frame_over_the_pixel_limit_is_refused(videos, tmp_path):
    with pytest.raises(kfds.BuildError, match="--max-pixels"):
        kfds.build("folder", root=videos, out=tmp_path / "o", max_pixels=1000, limit=1)
