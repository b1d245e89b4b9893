"""Decoding a video once, in order, with a true time for every frame."""

import heapq
import os
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from types import TracebackType
from typing import Any, Self

import av
from av.stream import Disposition

from kfds.errors import VideoError
from kfds.video import MAX_PIXELS
from kfds.video.damage import BROADCAST, MAX_JUMP_SECONDS, Inspector, demuxer_complaints

REORDER_FRAMES = 16  # the most that H.264 can put between a frame's decoding and its showing
REORDER_PIXELS = 64_000_000

NO_COMPLAINTS: AbstractContextManager[list[str]] = nullcontext([])

Frame = av.VideoFrame
CodecError = av.FFmpegError


class Video:
    """An open video file.

    `frames()` does not raise at damage. It sets `damage` and goes on where it can, so that the
    caller can keep what came before.
    """

    def __init__(self, path: str, max_pixels: int = MAX_PIXELS) -> None:
        self.path, self.max_pixels = path, max_pixels
        self.damage: str | None = None
        self.sound_frames = 0  # how many decoded before the damage
        with demuxer_complaints() as self.complaints:
            self.container = _open(path)
        try:
            self.stream = _main_stream(self.container)
            codec = self.stream.codec_context
            self.check_size(codec.width, codec.height)
        except VideoError:
            self.container.close()
            raise
        codec.thread_count = 1  # processes use the cores better
        if codec.name == "mjpeg":  # it flags no frame as damaged unless it may refuse them
            codec.options = {"err_detect": "explode"}
        rate = self.stream.guessed_rate or self.stream.average_rate
        self.nominal_fps = float(rate or 25)
        self.pixel_aspect = float(self.stream.sample_aspect_ratio or 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.container.close()

    def is_damaged_before(self, end_frame: float) -> bool:
        return self.damage is not None and self.sound_frames < end_frame

    def check_size(self, width: int, height: int) -> None:
        if width * height > self.max_pixels:
            raise VideoError(
                f"its {width}×{height} frames are over the limit of {self.max_pixels:,} pixels; "
                "--max-pixels raises the limit"
            )

    def frames(self) -> Iterator[tuple[Frame, float]]:
        """Each frame in showing order, with strictly increasing seconds from the first."""
        origin: float | None = None
        joinable = self.container.format.name in BROADCAST
        previous, period = None, 1 / self.nominal_fps
        for frame, stamp in self._stamped():
            seconds = 0.0 if previous is None else previous + period
            if stamp is not None:
                if origin is None or (joinable and stamp - origin - seconds > MAX_JUMP_SECONDS):
                    origin = stamp - seconds
                if previous is None or stamp - origin > previous + 1e-6:
                    # Rounded so that times do not depend on where the clock began.
                    seconds = round(stamp - origin, 9)
            yield frame, seconds
            previous = seconds

    def _stamped(self) -> Iterator[tuple[Frame, float | None]]:
        """Frames with the file's own times, sorted where the container scrambles them."""
        codec, base = self.stream.codec_context, self.stream.time_base or Fraction(1)
        window = 0
        waiting: deque[Frame] = deque()
        stamps: list[float] = []
        for frame in self._decoded():
            # AVI stores only decoding times. Packed B-frames do not show in the header.
            if not window and (codec.has_b_frames or frame.pict_type == 3):
                window = max(2, min(REORDER_FRAMES, REORDER_PIXELS // (frame.width * frame.height)))
            waiting.append(frame)
            if frame.pts is not None:
                heapq.heappush(stamps, frame.pts * base.numerator / base.denominator)
            while len(waiting) > window:
                oldest = waiting.popleft()
                yield oldest, None if oldest.pts is None else heapq.heappop(stamps)
        for frame in waiting:
            yield frame, None if frame.pts is None else heapq.heappop(stamps)

    def _decoded(self) -> Iterator[Frame]:
        inspector = Inspector(self.container, self.stream, self.path)
        count = 0

        def note(problem: str | None) -> None:
            if problem and not self.damage:
                self.damage, self.sound_frames = f"{problem} near frame {count}", count

        for packet in self._packets(inspector):
            if isinstance(packet, str):
                note(packet)
                continue
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError as error:
                if count or not inspector.broadcast:
                    note(f"damaged ({error.strerror})")
                continue
            for frame in frames:
                self.check_size(frame.width, frame.height)
                if frame.is_corrupt:
                    note("damaged (a frame decodes with errors)")
                count += 1
                yield frame
        note(inspector.shortfall())

    def _packets(self, inspector: Inspector) -> Iterator["av.Packet[Any] | str | None"]:
        """The stream's packets, what is wrong between them, and None to drain the decoder."""
        try:
            packets = self.container.demux(inspector.streams)
            while True:
                with demuxer_complaints() if inspector.skips_damage else NO_COMPLAINTS as logged:
                    packet = next(packets, None)
                if logged or self.complaints:
                    yield "truncated or damaged (the container is broken)"
                if packet is None:
                    break
                if packet.size:
                    if problem := inspector.see(packet):
                        yield problem
                    if packet.stream_index == self.stream.index:
                        yield packet
        except av.FFmpegError as error:
            yield f"damaged ({error.strerror})"
        yield None


def _open(path: str) -> av.container.InputContainer:
    if not os.path.isfile(path):
        raise VideoError("not a file" if os.path.exists(path) else "the file is missing")
    if not os.path.getsize(path):
        raise VideoError("the file is empty")
    try:
        # Only local files: a playlist named .mp4 must not reach the network.
        return av.open(
            f"file:{path}",
            metadata_errors="ignore",
            container_options={"protocol_whitelist": "file"},
        )
    except av.FFmpegError as error:
        raise VideoError(f"not a video, or truncated ({error.strerror})") from error


def _main_stream(container: av.container.InputContainer) -> av.VideoStream:
    """The default video stream, else the largest, as the ffmpeg command chooses."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise VideoError("no video stream" + (" (sound only)" if container.streams.audio else ""))
    streams = [stream for stream in streams if stream.codec_context]
    if not streams:
        raise VideoError("FFmpeg has no decoder for its video codec")
    return max(
        streams, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height)
    )


def open_video(path: str, decoder: str = "pyav", max_pixels: int = MAX_PIXELS) -> Video:
    if decoder == "decord":
        from kfds.video.decord_reader import DecordVideo

        return DecordVideo(path, max_pixels)
    return Video(path, max_pixels)
