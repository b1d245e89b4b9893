"""Decoding a video once, in order: what a player shows, and when."""

import math
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Self

import av

from kfds.disk import locations
from kfds.disk.remote_file import Readable
from kfds.errors import VideoError
from kfds.options.building import MAX_PIXELS
from kfds.video.clock import MAX_HOLD_SECONDS, Clock, Stamps
from kfds.video.container import cropping, main_stream, open_container, size_of, states_times
from kfds.video.corrections import Corrector, may_hold_measurements, refuse_faint, refuse_tiff_stack
from kfds.video.damage import Inspector, demuxer_complaints
from kfds.video.decoding import Decoded, Decoder
from kfds.video.moments import Frame, FrameTimes, Moment

CodecError = av.FFmpegError

# A frame counts as held once it stays for HELD_PERIODS, a time that is kept within these bounds.
HELD_PERIODS = 3
MIN_HELD_SECONDS, MAX_HELD_SECONDS = 0.25, 1.5


class Video:
    """An open video file. Damage does not raise: it is noted in the moments that it reaches."""

    bits_per_frame: float | None = None  # as far as its header says
    stated_seconds = 0.0  # its length, as far as its header says
    tick = 0.0  # the seconds to which its container rounds times

    def __init__(
        self,
        path: Readable,
        max_pixels: int = MAX_PIXELS,
        fps: float | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        """`fps` is for a source that states no rate. Pass `decoder` if the file is open already."""
        self.path = path
        self.max_pixels = max_pixels
        self.given_fps = fps
        self.decoder = decoder or self._open()
        self.inspector = self.decoder.inspector
        self.container = self.inspector.container
        self.stream = self.inspector.stream
        self.nominal_fps = float(self.stream.guessed_rate or self.stream.average_rate or 25)
        self.period = 1 / self.nominal_fps
        if bit_rate := self.stream.bit_rate or self.container.bit_rate:
            self.bits_per_frame = bit_rate / self.nominal_fps
        self.stated_seconds = self.inspector.promised_seconds()
        self.tick = float(self.stream.time_base or 0)
        self.has_times = fps is not None or states_times(self.container, self.stream)
        self.held_seconds = min(max(HELD_PERIODS * self.period, MIN_HELD_SECONDS), MAX_HELD_SECONDS)
        self.reach_margin = min(self.period, MIN_HELD_SECONDS)  # before the end of a held frame
        self.pixel_aspect = float(self.stream.sample_aspect_ratio or 1)

    def _open(self) -> Decoder:
        with demuxer_complaints() as complaints:
            container = open_container(self.path, self.given_fps)
        try:
            stream = main_stream(container)
            self.check_size(*size_of(stream))
            if stream.codec_context.name == "tiff":
                refuse_tiff_stack(locations.read_bytes(str(self.path)))
        except VideoError:
            container.close()
            raise
        return Decoder(Inspector(container, stream, self.path, bool(complaints)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.container.close()

    def check_size(self, width: int, height: int) -> None:
        if width * height > self.max_pixels:
            raise VideoError(
                f"its {width}×{height} frames are over the limit of {self.max_pixels:,} pixels; "
                "--max-pixels raises the limit"
            )

    def first_frame(self, earliest: Frame) -> Frame:
        """Frame 0, which fixes size and orientation. `earliest` is the first from `moments`."""
        return earliest

    def again(self) -> AbstractContextManager["Video"]:
        """The same video for another pass."""
        return type(self)(self.path, self.max_pixels, self.given_fps)

    @property
    def timeline(self) -> FrameTimes | None:
        """The moments without their frames, if they are known without decoding."""
        return None

    def moments(
        self, wanted: Collection[int] | None = None, small: bool = False
    ) -> Iterator[Moment]:
        """The whole video in showing order. Each moment ends where the next starts.

        One that has a `timeline` gives only the `wanted` moments. With `small`, the caller makes no
        picture over SHRUNK_SIDE, so frames may come halved.
        """
        clock = Clock(self.period, self.inspector.broadcast, self._all_stamps)
        period = self.period
        shown = None
        index = -1
        for index, decoded in enumerate(self._pictures()):
            trouble = decoded.trouble
            if shown is None:
                seconds = clock.start(decoded.stamp, self._lead(decoded), bool(trouble))
                if trouble and seconds > period / 2:
                    yield self._lost(0, 0.0, seconds, trouble)
            else:
                seconds = clock.next(decoded.stamp, bool(trouble))
                if trouble and seconds - shown.start > 1.5 * period:
                    yield self._ended(shown, shown.start + period)
                    yield self._lost(index, shown.end, seconds, trouble)
                else:
                    yield self._ended(shown, seconds)
            shown = Moment(index, decoded.frame, seconds, seconds, seconds, decoded.damage)
        if shown is not None:
            yield self._ended(shown, shown.start + self._last_seconds(decoded.duration))
        if reason := self.decoder.lost_end:
            start = shown.end if shown else 0.0
            promised = min(self.inspector.promised_seconds(), start + MAX_HOLD_SECONDS)
            reach = max(start, promised - period)
            yield Moment(index + 1, None, start, math.inf, reach, reason, lost=True)

    def _last_seconds(self, duration: int) -> float:
        """How long the last frame shows."""
        lasts = self.decoder.seconds(duration) or 0
        return lasts if self.held_seconds < lasts < MAX_HOLD_SECONDS else self.period

    def _ended(self, moment: Moment, end: float) -> Moment:
        moment.end = end
        if end - moment.start > self.held_seconds:
            moment.reach = end - self.reach_margin
        return moment

    def _lost(self, index: int, start: float, end: float, reason: str) -> Moment:
        return Moment(index, None, start, end, max(start, end - self.period), reason, lost=True)

    def _lead(self, first: Decoded) -> float:
        """The time from the start of the file, which may be its sound's, to the first frame."""
        stream = self.stream
        begins = self.container.start_time
        if begins is None or not stream.time_base or not self.inspector.timed:
            return 0.0
        picture = first.stamp
        # In AVI a stamp includes the decoder's delay, so it counts only after missing frames.
        late = first.trouble or self.decoder.passed_over
        if picture is None or (self.inspector.format == "avi" and not late):
            picture = float((stream.start_time or 0) * stream.time_base)
        lead = picture - max(begins / av.time_base, min(picture, 0))
        return lead if lead > 1e-5 else 0.0  # the file's start is rounded to microseconds

    def _pictures(self) -> Iterator[Decoded]:
        if may_hold_measurements(self.stream.codec_context.format):
            with Video(self.path, self.max_pixels) as again:
                refuse_faint(decoded.frame for decoded in again.decoder.frames() if decoded.frame)
        # 32-bit RGB in AVI often has a fourth byte that is always 0.
        correct = Corrector(cropping(self.container, self.stream), self.inspector.format == "avi")
        for decoded in self.decoder.frames():
            frame = decoded.frame
            assert frame is not None
            self.check_size(frame.width, frame.height)
            decoded.frame = correct(frame)
            yield decoded

    def _all_stamps(self) -> Stamps:
        picture: list[float] = []
        others: list[float] = []
        container = open_container(self.path, self.given_fps)
        with container, suppress(av.FFmpegError, IndexError):
            for packet in container.demux():
                if packet.pts is not None:
                    stamps = picture if packet.stream_index == self.stream.index else others
                    stamps.append(float(packet.pts * packet.time_base))
        return Stamps(picture, others)
