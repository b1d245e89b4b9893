"""RGB frames to and from small H.264 files."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import IO

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from kfds.arrays import Pixels
from kfds.errors import VideoError

SMPTE_170M = 6


class Mp4Writer:
    """Writes frames of one even size; the same frames give the same bytes."""

    def __init__(self, file: IO[bytes], width: int, height: int, crf: int, fps: int = 25) -> None:
        self.container = av.open(file, "w", format="mp4", options={"fflags": "+bitexact"})
        self.stream = self.container.add_stream(
            "libx264", fps, options={"crf": str(crf), "preset": "superfast"}
        )
        self.stream.width, self.stream.height, self.stream.pix_fmt = width, height, "yuv420p"
        codec = self.stream.codec_context
        codec.thread_count, codec.colorspace, codec.color_range = 1, SMPTE_170M, ColorRange.MPEG
        self.scaler, self.time_base, self.count = VideoReformatter(), Fraction(1, fps), 0

    def add(self, rgb: Pixels) -> None:
        frame = self.scaler.reformat(
            av.VideoFrame.from_ndarray(rgb, format="rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.pts, frame.time_base = self.count, self.time_base
        self.count += 1
        self.container.mux(self.stream.encode(frame))

    def close(self) -> None:
        self.container.mux(self.stream.encode())
        self.container.close()


def read_mp4(data: bytes, positions: Sequence[int]) -> Iterator[Pixels]:
    """The RGB frames at `positions`, which are in order and may repeat."""
    left, scaler = deque(positions), VideoReformatter()
    try:
        with av.open(io.BytesIO(data), "r", format="mp4") as container:
            container.streams.video[0].codec_context.thread_count = 1
            frames = enumerate(container.decode(video=0))
            while left:
                position, frame = next(frames)
                if position == left[0]:
                    rgb = scaler.reformat(frame, format="rgb24", threads=1).to_ndarray()
                    while left and left[0] == position:
                        left.popleft()
                        yield np.asarray(rgb, np.uint8)
    except (av.FFmpegError, LookupError, StopIteration) as error:
        raise VideoError("the MP4 does not decode whole") from error
