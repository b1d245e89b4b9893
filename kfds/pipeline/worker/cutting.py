"""Which moments of a source belong to which clip, or to which --clip-seconds piece of one."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from kfds.sources.clip import Clip, part_key
from kfds.video.reader import Moment

SLACK_SECONDS = 1e-6


@dataclass(eq=False)
class Piece:
    """A clip, or one --clip-seconds piece of it."""

    clip: Clip
    key: str
    start: float = 0  # in seconds, like `end`
    end: float = math.inf
    origin: float = 0  # where the clip's first piece starts
    number: int = 0
    start_frame: int = 0
    times: list[float] = field(default_factory=list)  # from when each frame shows in it
    scan_fps: float | None = None
    looked_at: list[int] = field(default_factory=list)  # those of `times` that the method sees
    next_tick: float = 0
    held_until: float | None = None  # where its last frame is held
    damage: str | None = None
    problem: str | None = None  # why it has no frames, if not for damage
    cut_short: bool = False

    def add(self, moment: Moment) -> None:
        self.damage = self.damage or moment.damage
        if moment.lost:
            self.cut_short = moment.end == math.inf and self.clip.span.end is not None
            return
        if not self.times:
            self.start_frame = moment.index
        held = moment.reach > moment.start
        self.times.append(max(moment.start, self.start) if held else moment.start)
        self.held_until = min(moment.end, self.end) if held else None
        tick = (self.times[-1] - self.times[0] + SLACK_SECONDS) * (self.scan_fps or 0)
        if not self.scan_fps or tick >= self.next_tick:
            self.looked_at.append(len(self.times) - 1)
            self.next_tick = int(tick) + 1

    @property
    def looks_at_last(self) -> bool:
        return self.looked_at[-1] == len(self.times) - 1


class Cutter:
    """Takes a source's moments in order. Its clips all count in frames, or all in seconds."""

    def __init__(
        self,
        clips: Sequence[Clip],
        clip_seconds: float | None,
        scan_fps: float | None,
        period: float,
    ) -> None:
        self.waiting = deque(sorted(clips, key=lambda clip: clip.span.start))
        self.in_frames = clips[0].span.in_frames
        self.clip_seconds, self.scan_fps, self.period = clip_seconds, scan_fps, period
        self.open: list[Piece] = []
        self.last: Moment | None = None
        self.miscounted: str | None = None

    @property
    def done(self) -> bool:
        return not self.open and not self.waiting

    def place(self, moment: Moment) -> tuple[list[Piece], list[Piece]]:
        """The pieces that this moment is in, and the pieces that are now complete."""
        self.last = moment
        if self.in_frames:  # after lost frames, numbers no longer mean what the list's do
            self.miscounted = self.miscounted or (moment.damage if moment.lost else None)
            moment.damage = moment.damage or self.miscounted
        complete = self._begin_clips(moment) if self.waiting else []
        within, self.open = self.open, []
        for piece in within:  # which grows, where a moment spans several pieces
            piece.add(moment)
            clip_is_over = self._is_over(piece.clip, moment.index + 1, moment.end)
            if not clip_is_over and piece.end > moment.end + SLACK_SECONDS:
                self.open.append(piece)
                continue
            complete.append(piece)
            if self.clip_seconds is None:
                continue
            following = self._piece(piece.clip, piece.origin, piece.number + 1)
            if following.start <= moment.reach + SLACK_SECONDS:
                if not self._is_over(piece.clip, moment.index, following.start):
                    within.append(following)
            elif not clip_is_over:
                number = int((moment.end - piece.origin + SLACK_SECONDS) / self.clip_seconds)
                self.open.append(
                    self._piece(piece.clip, piece.origin, max(number, following.number))
                )
        return within, complete

    def finish(self) -> list[Piece]:
        """What is left when the source ends."""
        last, ended = self.last, "no frame decodes"
        pieces = [piece for piece in self.open if piece.times]
        if last is not None:
            frames = last.index + 1
            ended = f"it starts after the source's end ({frames} frames, {last.end:.2f} s)"
            for piece in pieces:
                whole = self._is_over(piece.clip, frames, last.end + self.period / 2)
                piece.cut_short = piece.clip.span.end is not None and not whole
        return pieces + [Piece(clip, clip.key, problem=ended) for clip in self.waiting]

    def _begin_clips(self, moment: Moment) -> list[Piece]:
        """Open the clips that start by now, and return those that are over already."""
        reach = moment.index if self.in_frames else moment.reach + SLACK_SECONDS
        empty = []
        while self.waiting and (self.waiting[0].span.start <= reach or moment.end == math.inf):
            clip = self.waiting.popleft()
            if self._is_over(clip, moment.index, moment.start):
                empty.append(Piece(clip, clip.key, problem="no frame lies in its range"))
            else:
                origin = moment.start if self.in_frames else max(moment.start, clip.span.start)
                self.open.append(self._piece(clip, origin, 0))
        return empty

    def _is_over(self, clip: Clip, index: int, seconds: float) -> bool:
        """Whether a frame with this number and time would lie past the clip's end."""
        if seconds == math.inf:
            return True
        end = clip.span.end
        return end is not None and (index if self.in_frames else seconds + SLACK_SECONDS) >= end

    def _piece(self, clip: Clip, origin: float, number: int) -> Piece:
        end = math.inf if self.in_frames else clip.span.end or math.inf
        if self.clip_seconds is None:
            return Piece(clip, clip.key, origin, end, scan_fps=self.scan_fps)
        start = origin + number * self.clip_seconds
        key = part_key(clip.key, self.clip_seconds, number)
        end = min(end, start + self.clip_seconds)
        return Piece(clip, key, start, end, origin, number, scan_fps=self.scan_fps)
