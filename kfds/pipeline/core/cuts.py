"""How a clip is cut into pieces, each of which becomes one sample."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from kfds.clips.keys import key_prefix
from kfds.options.building import ClipOptions

MIN_SHOT_SECONDS = 0.5


class Stretch(NamedTuple):
    """Where a piece lies, in seconds. The end of its clip may come sooner."""

    number: int | None  # None for a clip that is not cut
    start: float
    end: float
    shot: int | None = None  # the number of the shot that it lies in
    shot_start: float = 0


class Cut:
    """Leaves a clip whole."""

    needs_times = False

    def stretches(self, origin: float) -> Iterator[Stretch]:
        """Of a clip that starts at `origin`, in the order of their starts. They may overlap."""
        yield Stretch(None, origin, math.inf)

    def key(self, clip_key: str, number: int | None) -> str:
        return clip_key

    def why_dropped(self, stretch: Stretch, shown_until: float, period: float) -> str | None:
        """For a piece whose last frame ends at `shown_until`, and lasts `period`."""
        return None


@dataclass(frozen=True)
class EqualLengths(Cut):
    """--clip-seconds."""

    seconds: float
    needs_times = True

    def stretches(self, origin: float) -> Iterator[Stretch]:
        for number in count():
            start = origin + number * self.seconds
            yield Stretch(number, start, start + self.seconds)

    def key(self, clip_key: str, number: int | None) -> str:
        return _piece_key(clip_key, f"{self.seconds:.6f}", number)


@dataclass(frozen=True)
class Windows(EqualLengths):
    """--clip-seconds with --per-video. They may overlap, or leave gaps."""

    stride: float
    drops_tails: bool = True

    def stretches(self, origin: float) -> Iterator[Stretch]:
        for number in count():
            start = origin + number * self.stride
            yield Stretch(number, start, start + self.seconds)

    def why_dropped(self, stretch: Stretch, shown_until: float, period: float) -> str | None:
        """The first stays, so that a recording shorter than a window is not lost."""
        lacks_a_frame = round((stretch.end - shown_until) / period, 1) >= 1
        return "short tails" if self.drops_tails and stretch.number and lacks_a_frame else None


@dataclass(frozen=True)
class Shots(Cut):
    """--shots. The scan finds where each begins, and a long one may be cut further."""

    seconds: float | None = None
    needs_times = True

    def stretches(self, origin: float, after: Stretch | None = None) -> Iterator[Stretch]:
        """Of the shot that starts at `origin`. `after` is the last stretch of the one before."""
        first, shot = ((after.number or 0) + 1, (after.shot or 0) + 1) if after else (0, 0)
        if self.seconds is None:
            yield Stretch(first, origin, math.inf, shot, origin)
            return
        for number in count():
            start = origin + number * self.seconds
            yield Stretch(first + number, start, start + self.seconds, shot, origin)

    def key(self, clip_key: str, number: int | None) -> str:
        return _piece_key(clip_key, f"shots {self.seconds or 0:.6f}", number)

    def why_dropped(self, stretch: Stretch, shown_until: float, period: float) -> str | None:
        reached = shown_until + period / 2
        ends_its_shot = reached < stretch.start + (self.seconds or math.inf)
        is_short = ends_its_shot and reached < stretch.shot_start + MIN_SHOT_SECONDS
        return "very short shots" if is_short else None


def _piece_key(clip_key: str, how: str, number: int | None) -> str:
    if number is None:
        return clip_key
    digest = hashlib.sha256(f"{clip_key}\0{how}\0{number}".encode()).hexdigest()
    return key_prefix(clip_key) + digest[:16]


def cut_for(options: ClipOptions, keeps_tails: bool = False) -> Cut:
    if options.shots:
        return Shots(options.clip_seconds)
    if options.clip_seconds and options.per_video:
        stride = options.clip_stride or options.clip_seconds
        return Windows(options.clip_seconds, stride, drops_tails=not keeps_tails)
    return EqualLengths(options.clip_seconds) if options.clip_seconds else Cut()
