"""Packets to frames in showing order, each with the damage that reaches it."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import av
from av.codec.context import Flags
from av.video.frame import PictureType

from kfds.common.arrays import in_parts
from kfds.video.container import new_decoder
from kfds.video.damage import Inspector

REORDER_FRAMES = 16  # the most that H.264 can put between a frame's decoding and its showing
REORDER_PIXELS = 64_000_000
BURST_PIXELS = 1_300_000
B_FRAME, I_FRAME = int(PictureType.B), int(PictureType.I)

# These decoders report damage only when they are told to fail on it.
REFUSING = ("mjpeg", "hevc")
# These decode most garbage without reporting it.
UNCHECKED = ("hevc", "vp8", "vp9", "libdav1d")
# FFmpeg's own VP8 and VP9 decoders ignore transparency.
WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


Item = TypeVar("Item")


@dataclass(slots=True)
class Decoded:
    frame: av.VideoFrame | None  # None where only its time is wanted
    stamp: float | None  # the file's own time for it, in seconds
    duration: int = 0  # in the stream's ticks
    damage: str | None = None  # why its picture is not to be trusted
    trouble: str | None = None  # why frames may be missing before it


class Mark(NamedTuple):
    """Goes through the decoder with a packet, and comes out with its frame."""

    problem: str
    recovers: bool = False


class Decoder:
    """Damage reaches from the packet that has it to the next sound key frame."""

    def __init__(self, inspector: Inspector) -> None:
        self.inspector = inspector
        self.stream = inspector.stream
        self.codec = codec_for(self.stream)
        self.pixels = max(self.codec.width * self.codec.height, BURST_PIXELS // 64)
        tick = self.stream.time_base or 1
        self.time_base = tick.numerator, tick.denominator
        self.passed_over = False  # whether there were packets before the first key frame
        self.window = 0  # how many frames are held back, to put their times in order
        self.problem: str | None = None
        self.lost_end: str | None = None
        self.overrun: dict[int | None, str] = {}  # frames just before an error, by stamp

    def seconds(self, stamp: int | None) -> float | None:
        return None if stamp is None else stamp * self.time_base[0] / self.time_base[1]

    def frames(self) -> Iterator[Decoded]:
        """With their times sorted, since AVI stores only the times of decoding."""
        waiting: deque[Decoded] = deque()
        stamps: list[float] = []
        latest = 0.0

        def released() -> Decoded:
            oldest = waiting.popleft()
            if oldest.stamp is not None:
                oldest.stamp = heapq.heappop(stamps)
            return oldest

        for decoded in in_bursts(self._judged(), BURST_PIXELS // self.pixels):
            frame = decoded.frame
            stamp = decoded.stamp
            assert frame is not None
            # Packed B-frames do not show in the header.
            if not self.window and (self.codec.has_b_frames or frame.pict_type == B_FRAME):
                pixels = frame.width * frame.height
                self.window = max(2, min(REORDER_FRAMES, REORDER_PIXELS // pixels))
            if not self.window:
                yield decoded
                continue
            if decoded.damage:
                _spoil_b_frames(waiting, decoded.damage)
            if stamp is not None:
                if abs(stamp - latest) > (REORDER_FRAMES + 2) * self.inspector.period:
                    while waiting:  # a jump of the clock is no reordering
                        yield released()
                latest = stamp
                heapq.heappush(stamps, stamp)
            waiting.append(decoded)
            if len(waiting) > self.window:
                yield released()
        while waiting:
            yield released()

    def _judged(self) -> Iterator[Decoded]:
        damage = None
        for count, frame in enumerate(self._decoded()):
            mark = frame.opaque
            assert mark is None or isinstance(mark, Mark)
            trouble = damage or (mark.problem if mark else self.problem)
            if frame.is_corrupt:
                trouble = trouble or f"damaged (a frame decodes with errors) near frame {count}"
                damage = trouble
            elif mark:
                damage = None if mark.recovers else trouble
            elif frame.pts in self.overrun:
                damage = trouble = self.overrun.pop(frame.pts)
            elif damage and frame.key_frame and self.inspector.timed:
                damage = None
            yield Decoded(frame, self.seconds(frame.pts), frame.duration, damage, trouble)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        decode = self.codec.decode
        inspector = self.inspector
        begun = False
        count = 0
        failure = None
        last_stamp = None
        waiting: list[av.VideoFrame] = []  # until the next packet has shown no hole
        for packet, problem in in_bursts(inspector.packets(), BURST_PIXELS // self.pixels):
            begun = begun or packet.is_keyframe or self._is_listed_as_key(packet)
            self.passed_over = self.passed_over or not begun
            if problem and begun:
                self.problem = self.problem or f"{problem} near frame {count}"
            if self.problem:
                recovers = packet.is_keyframe and inspector.timed and not problem
                packet.opaque = mark = Mark(self.problem, recovers)
                self.problem = None if mark.recovers else self.problem
            try:
                frames = decode(packet)
            except av.FFmpegError as error:
                if count or (begun and not inspector.broadcast):
                    failure = f"damaged ({error.strerror})"
                    self.problem = self.problem or f"{failure} near frame {count}"
                    if last_stamp is not None and self.codec.name in UNCHECKED:
                        self.overrun[last_stamp] = self.problem
                continue
            failure = None
            last_stamp = packet.pts
            if not begun:  # a recording may start anywhere; some codecs then paint on grey
                begun = any(frame.key_frame or frame.pict_type == I_FRAME for frame in frames)
            if begun:
                count += len(frames)
                yield from waiting
                waiting = frames
        yield from waiting
        if lost := inspector.lost_end or failure:
            self.lost_end = f"{lost} near frame {count}"
        try:
            if begun:
                yield from decode(None)
        except av.FFmpegError as error:
            self.lost_end = self.lost_end or f"damaged ({error.strerror}) near frame {count}"

    def _is_listed_as_key(self, packet: "av.Packet[Any]") -> bool:
        """A first key frame that is damaged loses its flag, but not its place in the index."""
        entries = self.stream.index_entries
        first = entries[0] if len(entries) else None
        return (
            first is not None and first.is_keyframe and first.timestamp in (packet.pts, packet.dts)
        )


def in_bursts(items: Iterator[Item], count: int) -> Iterator[Item]:
    """The same items, made `count` at a time: a step that repeats stays in the CPU's caches."""
    return chain.from_iterable(in_parts(items, max(1, count)))


def codec_for(stream: av.VideoStream) -> av.VideoCodecContext:
    codec = stream.codec_context
    transparent = any(key.lower() == "alpha_mode" for key in stream.metadata)
    if transparent and codec.name in WITH_ALPHA:
        codec = new_decoder(WITH_ALPHA[codec.name])
        codec.color_range = stream.codec_context.color_range
        codec.colorspace = stream.codec_context.colorspace
    codec.thread_count = 1  # processes use the cores better
    codec.flags |= Flags.copy_opaque
    if codec.name in REFUSING:
        codec.options = {"err_detect": "explode"}
    return codec


def _spoil_b_frames(waiting: deque[Decoded], damage: str) -> None:
    """The B-frames shown just before a damaged frame may be made from it."""
    for decoded in reversed(waiting):
        if decoded.frame is None or decoded.frame.pict_type != B_FRAME or decoded.damage:
            return
        decoded.damage = damage
