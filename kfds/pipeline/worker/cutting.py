"""Which moments of a source belong to which clip, and to which piece of it."""

import math
from array import array
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from kfds.clips.clip import Clip, Span
from kfds.common.arrays import Array
from kfds.pipeline.core.cuts import Cut, Shots, Stretch
from kfds.selection.snapping import snapped
from kfds.video.moments import FrameTimes, Moment
from kfds.video.reader import Video

SLACK_SECONDS = 1e-6
ALL_OF_IT = Stretch(None, 0, math.inf)


@dataclass(eq=False)
class Piece:
    """The part of a clip that becomes one sample. A clip that is not cut is its own only piece."""

    clip: Clip
    key: str
    stretch: Stretch = ALL_OF_IT
    start_frame: int = 0
    times: "array[float]" = field(default_factory=lambda: array("d"))  # when each frame shows in it
    scan_fps: float | None = None
    key_frames: Array | None = None  # of the source, if its frames are to move to them
    shown_until: float = 0
    held_until: float | None = None  # where its last frame is held
    damage: str | None = None
    problem: str | None = None  # why it has no frames, if not for damage
    cut_short: bool = False

    def add(self, moment: Moment) -> None:
        self.damage = self.damage or moment.damage
        if moment.lost:
            self.cut_short = moment.end == math.inf and self.clip.footage.span.end is not None
            return
        if not self.times:
            self.start_frame = moment.index
        self.shown_until = moment.end
        held = moment.reach > moment.start
        self.times.append(max(moment.start, self.stretch.start) if held else moment.start)
        self.held_until = min(moment.end, self.stretch.end) if held else None

    @cached_property
    def looked_at(self) -> Array:
        """Those of `times` that the method sees, once the piece is complete."""
        if not (self.scan_fps and self.times):
            return np.arange(len(self.times))
        return self.snapped(np.flatnonzero(np.diff(self._ticks(np.array(self.times)), prepend=-1)))

    @property
    def looks_at_last(self) -> bool:
        """Whether the latest frame will be among those, in a source that is decoded in order."""
        if not self.scan_fps or len(self.times) == 1:
            return True
        return bool(np.ptp(self._ticks(np.array(self.times[-2:]))))

    def snapped(self, places: Array) -> Array:
        if self.key_frames is None:
            return places
        return snapped(places, self.key_frames - self.start_frame, len(self.times))

    def _ticks(self, times: Array) -> Array:
        return np.asarray(np.floor((times - self.times[0] + SLACK_SECONDS) * (self.scan_fps or 0)))


class Limits(NamedTuple):
    """A frame is in a range if its time, or its number, is from `start` up to `end`."""

    start: float
    end: float


def _limits(span: Span, video: Video) -> Limits:
    end = math.inf if span.end is None else span.end
    if span.in_frames:
        return Limits(span.start, end)
    terms = (span.start, end - span.start) if span.end_is_sum else (end,)
    return Limits(span.start - _rounding(video, span.start), end - _rounding(video, *terms))


def _rounding(video: Video, *terms: float) -> float:
    """How much earlier than their sum a frame may be, if each term is rounded as it is written.

    Spreadsheets drop trailing zeros. So a time with too few digits to name one frame, such as
    1.2, is taken to have just enough of them.
    """
    decimals = max(len(f"{term:.9f}".partition(".")[2].rstrip("0")) for term in terms)
    written, coarsest = 10.0**-decimals, 10.0 ** (math.ceil(math.log10(video.period) - 1e-9) - 1)
    step = len(terms) * written if written <= coarsest else coarsest
    if video.tick < video.period / 2:  # Matroska rounds the frames' own times to milliseconds
        step = max(step, video.tick)
    return min(step, video.period) / 2 + SLACK_SECONDS


class Running:
    """A clip that has begun, with those of its pieces that have not."""

    def __init__(self, clip: Clip, stretches: Iterator[Stretch]) -> None:
        self.clip, self.stretches = clip, stretches
        self.latest, self.upcoming = next(stretches), next(stretches, None)


class Cutter:
    """Takes a source's moments in order."""

    def __init__(
        self,
        clips: Sequence[Clip],
        cut: Cut,
        scan_fps: float | None,
        video: Video,
    ) -> None:
        self.cut, self.scan_fps, self.period = cut, scan_fps, video.period
        self.limits = {clip.key: _limits(clip.footage.span, video) for clip in clips}
        # One queue for each unit, since frames and seconds cannot be put in one order.
        self.waiting: dict[bool, deque[Clip]] = defaultdict(deque)
        for clip in sorted(clips, key=lambda clip: self.limits[clip.key].start):
            self.waiting[clip.footage.span.in_frames].append(clip)
        self.running: list[Running] = []
        self.open: list[Piece] = []
        self.ended_by_shot: list[Piece] = []
        self.last: Moment | None = None
        self.miscounted: str | None = None

    @property
    def done(self) -> bool:
        return not self.running and not any(self.waiting.values())

    def all_pieces(self, times: FrameTimes) -> Iterator[Piece]:
        """As `place` and `finish` give them. Frames at which nothing happens are taken in bulk."""
        index = 0
        while index < len(times) and not self.done:
            yield from self.place(times.moment(index))[1]
            eventful = max(index + 1, self._next_event(times))
            for piece in self.open:
                piece.times.frombytes(times.starts[index + 1 : eventful].tobytes())
            index = eventful
        yield from self.finish()

    def place(self, moment: Moment) -> tuple[list[Piece], list[Piece]]:
        """The pieces that this moment is in, and the pieces that are now complete."""
        self.last = moment
        if moment.lost:
            self.miscounted = self.miscounted or moment.damage
        complete, self.ended_by_shot = self.ended_by_shot, []
        if any(self.waiting.values()):
            complete += self._begin_clips(moment)
        ended = set()
        for running in self.running:
            if running.upcoming:
                self._begin_pieces(running, moment)
            if self._is_over(running.clip, moment.index + 1, moment.end):
                ended.add(running.clip.key)
        within, self.open = self.open, []
        for piece in within:
            piece.add(moment)
            # After lost frames, the numbers are no longer those of the list.
            if piece.clip.footage.span.in_frames:
                piece.damage = piece.damage or self.miscounted
            goes_on = piece.clip.key not in ended and piece.stretch.end > moment.end + SLACK_SECONDS
            (self.open if goes_on else complete).append(piece)
        if ended:
            self.running = [running for running in self.running if running.clip.key not in ended]
        return within, complete

    def begin_shot(self, clip_keys: Container[str], seconds: float) -> None:
        """In those of these clips that have begun, with the moment that is placed next."""
        assert isinstance(self.cut, Shots)
        self.ended_by_shot += [piece for piece in self.open if piece.clip.key in clip_keys]
        self.open = [piece for piece in self.open if piece.clip.key not in clip_keys]
        for running in self.running:
            if running.clip.key in clip_keys:
                running.stretches = self.cut.stretches(seconds, after=running.latest)
                running.upcoming = next(running.stretches)

    def finish(self) -> list[Piece]:
        """What is left when the source ends."""
        last, ended = self.last, "no frame decodes"
        pieces = [piece for piece in self.open if piece.times]
        if last is not None:
            frames = last.index + 1
            ended = f"it starts after the source's end ({frames} frames, {last.end:.2f} s)"
            for piece in pieces:
                whole = self._is_over(piece.clip, frames, last.end + self.period / 2)
                piece.cut_short = piece.clip.footage.span.end is not None and not whole
        never_begun = chain(*self.waiting.values())
        return pieces + [Piece(clip, clip.key, problem=ended) for clip in never_begun]

    def _next_event(self, times: FrameTimes) -> int:
        """The first frame at which a clip or a piece may begin or end."""
        seconds = [math.inf, *(piece.stretch.end for piece in self.open)]
        seconds += [running.upcoming.start for running in self.running if running.upcoming]
        frames: list[float] = [len(times)]
        for in_frames, waiting in self.waiting.items():
            if waiting:
                (frames if in_frames else seconds).append(self.limits[waiting[0].key].start)
        for clip in (running.clip for running in self.running):
            (frames if clip.footage.span.in_frames else seconds).append(self.limits[clip.key].end)
        by_time = int(times.ends.searchsorted(min(seconds) - 2 * SLACK_SECONDS))
        return min(int(min(frames)) - 1, by_time)

    def _begin_clips(self, moment: Moment) -> list[Piece]:
        """Open the clips that start by now, and return those that are over already."""
        empty, is_last = [], moment.end == math.inf
        for in_frames, waiting in self.waiting.items():
            reach = moment.index if in_frames else moment.reach
            while waiting and (self.limits[waiting[0].key].start <= reach or is_last):
                clip = waiting.popleft()
                if self._is_over(clip, moment.index, moment.start):
                    empty.append(Piece(clip, clip.key, problem="no frame lies in its range"))
                    continue
                names_it = in_frames or self.limits[clip.key].start <= moment.start
                origin = moment.start if names_it else clip.footage.span.start
                self.running.append(running := Running(clip, self.cut.stretches(origin)))
                self.open.append(self._piece(clip, running.latest))
        return empty

    def _begin_pieces(self, running: Running, moment: Moment) -> None:
        """Those that this moment is in. One that has ended before it has no frame."""
        while (stretch := running.upcoming) and stretch.start <= moment.reach + SLACK_SECONDS:
            is_in_clip = not self._is_over(running.clip, moment.index, stretch.start)
            if is_in_clip and stretch.end > moment.start + SLACK_SECONDS:
                self.open.append(self._piece(running.clip, stretch))
            running.latest, running.upcoming = stretch, next(running.stretches, None)

    def _is_over(self, clip: Clip, index: int, seconds: float) -> bool:
        """Whether a frame with this number and time would lie past the clip's end."""
        if seconds == math.inf:
            return True
        return (index if clip.footage.span.in_frames else seconds) >= self.limits[clip.key].end

    def _piece(self, clip: Clip, stretch: Stretch) -> Piece:
        span = clip.footage.span
        if span.end and not span.in_frames:
            stretch = stretch._replace(end=min(stretch.end, span.end))
        key = self.cut.key(clip.key, stretch.number)
        return Piece(clip, key, stretch, scan_fps=self.scan_fps)
