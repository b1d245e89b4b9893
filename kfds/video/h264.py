"""Frames to and from small H.264 files."""

import io
import threading
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import IO, Any

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

from kfds.common.arrays import Pixels
from kfds.errors import VideoError
from kfds.video.container import new_decoder

FPS = 25
MAX_SIDE = 16384


class _PerThread(threading.local):
    """Kept for reuse, since setting these up costs as much as decoding a frame."""

    def __init__(self) -> None:
        self.scaler = VideoReformatter()
        self.idle: dict[bytes, av.VideoCodecContext] = {}  # the last decoder, by its header


PER_THREAD = _PerThread()


class Mp4Writer:
    """Writes limited-range yuv420p frames of one even size. The same frames give the same bytes."""

    def __init__(
        self, file: IO[bytes], width: int, height: int, x264: Mapping[str, str], matrix: int
    ) -> None:
        if max(width, height) > MAX_SIDE:
            raise VideoError(f"a side is over {MAX_SIDE:,} pixels; lower --size, or store JPEG")
        self.container = av.open(file, "w", format="mp4", options={"fflags": "+bitexact"})
        self.stream = self.container.add_stream("libx264", FPS, options=dict(x264))
        self.codec = codec = self.stream.codec_context
        codec.width = width
        codec.height = height
        codec.pix_fmt = "yuv420p"
        codec.thread_count = 1
        codec.colorspace = matrix
        codec.color_range = ColorRange.MPEG
        self.time_base = Fraction(1, FPS)
        self.count = 0

    def add(self, frame: av.VideoFrame) -> list[tuple[int, bool, "av.Packet[Any]"]]:
        """Gives the packets that are ready, each with its frame's number and its key flag."""
        frame.pts = self.count
        frame.time_base = self.time_base
        frame.pict_type = PictureType.NONE
        self.count += 1
        return self._write(self.stream.encode(frame))

    def close(self) -> list[tuple[int, bool, "av.Packet[Any]"]]:
        written = self._write(self.stream.encode())
        self.container.close()
        return written

    def _write(self, packets: list["av.Packet[Any]"]) -> list[tuple[int, bool, "av.Packet[Any]"]]:
        written = [(packet.pts or 0, packet.is_keyframe, packet) for packet in packets]
        self.container.mux(packets)
        return written


def read_packets(mp4: bytes | memoryview) -> tuple[bytes, list[tuple[int, bool, bytes]]]:
    """A file's codec header, and its packets as a writer gives them."""
    try:
        with av.open(io.BytesIO(mp4), "r", format="mp4") as container:
            stream = container.streams.video[0]
            found = [(p.pts, p.is_keyframe, bytes(p)) for p in container.demux(stream) if p.size]
            header = stream.codec_context.extradata or b""
    except (av.FFmpegError, LookupError) as error:
        raise VideoError("the MP4 cannot be read") from error
    numbers = np.argsort(np.argsort([stamp or 0 for stamp, _, _ in found])).tolist()
    return header, [
        (number, key, data) for number, (_, key, data) in zip(numbers, found, strict=True)
    ]


def decode_packets(
    header: bytes, packets: Iterable[tuple[int, memoryview]], wanted: set[int]
) -> Iterator[tuple[int, Pixels]]:
    """(number, RGB) of the wanted frames in order, from numbered packets in the file's order."""
    codec = PER_THREAD.idle.pop(header, None)
    if codec is None:
        codec = new_decoder("h264")
        codec.extradata = header

    def decoded() -> Iterator[av.VideoFrame]:
        for number, data in packets:
            packet = av.Packet(len(data))  # adds the padding that the decoder reads into
            packet.update(data)  # type: ignore[arg-type]
            packet.pts = number
            yield from codec.decode(packet)
        yield from codec.decode(None)

    try:
        for frame in decoded():
            if frame.is_corrupt:
                raise VideoError("a frame of the MP4 decodes with errors")
            if frame.pts in wanted:
                plane = PER_THREAD.scaler.reformat(frame, format="rgb24", threads=1).planes[0]
                shape, strides = (plane.height, plane.width, 3), (plane.line_size, 3, 1)
                yield frame.pts, np.ndarray(shape, np.uint8, memoryview(plane), 0, strides)
    except av.FFmpegError as error:
        raise VideoError("the MP4 does not decode") from error
    codec.flush_buffers()
    PER_THREAD.idle = {header: codec}
