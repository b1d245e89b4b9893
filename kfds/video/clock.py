"""A file's own timestamps to the times that a player shows."""

from collections.abc import Callable
from functools import cache

import numpy as np

from kfds.common.arrays import Array
from kfds.video.damage import MAX_JUMP_SECONDS

EQUAL_SECONDS = 1e-6
JUMP_PERIODS = 2.5
MAX_HOLD_SECONDS = 24 * 3600


class Stamps:
    """The times of all of a file's packets: the picture's, in file order, and the others'."""

    def __init__(self, picture: list[float] | Array, others: list[float]) -> None:
        self.order = np.argsort(picture, kind="stable")
        self.picture = np.array(picture)[self.order]
        self.others = np.sort(others)

    def come_back(self, start: float, stamp: float) -> bool:
        """Whether packets after the one at `stamp` return to the time since `start`."""
        first, at = np.searchsorted(self.picture, (start + EQUAL_SECONDS, stamp - EQUAL_SECONDS))
        return bool(at < len(self.order) and (self.order[first:at] > self.order[at]).any())

    def sound_fills(self, start: float, stop: float) -> bool:
        middle = np.searchsorted(self.others, (start + stop) / 2 + np.array([-1, 1]))
        return bool(middle[0] < middle[1])


class Clock:
    """Gives the frames of one video, in showing order, strictly increasing seconds."""

    def __init__(self, period: float, joinable: bool, all_stamps: Callable[[], Stamps]) -> None:
        """`all_stamps` reads the whole file, so only a jump calls for it."""
        self.period = period
        self.stamps = cache(all_stamps)
        self.max_jump = MAX_JUMP_SECONDS if joinable else MAX_HOLD_SECONDS
        self.previous = -period
        self.origin: float | None = None  # the stamp of second 0
        self.restart: float | None = None  # a second origin, for stamps that have jumped back

    def start(self, stamp: float | None, lead: float, after_loss: bool) -> float:
        """The first frame comes `lead` seconds after the file begins."""
        strays = stamp is not None and not after_loss and self._strays(stamp, lead)
        if strays or (stamp is not None and self._is_join(stamp, lead)):
            lead = 0.0
        self.origin = None if stamp is None else stamp - lead
        self.previous = round(lead, 9)
        return self.previous

    def next(self, stamp: float | None, after_loss: bool) -> float:
        """`after_loss`: frames may be missing before this one, which explains a jump."""
        seconds = self.previous + self.period
        if stamp is not None:
            if self.origin is None:
                self.origin = stamp - seconds
            step = stamp - self.origin - self.previous
            if EQUAL_SECONDS < step <= JUMP_PERIODS * self.period:
                seconds = stamp - self.origin
            else:
                seconds = self._irregular(stamp, step, after_loss)
        # Rounded so that times do not depend on where the clock began.
        self.previous = round(seconds, 9)
        return self.previous

    def all_next(self, stamps: Array) -> Array:
        """What `next` gives for each of these. It is asked only where the answer is not plain."""
        assert self.origin is not None
        unrounded = stamps - self.origin
        seconds: Array = unrounded.round(9)
        steps = np.diff(seconds, prepend=self.previous)
        is_regular = (steps > 2 * EQUAL_SECONDS) & (steps < (JUMP_PERIODS - 0.1) * self.period)
        is_tie = abs(unrounded * 1e9 % 1 - 0.5) < 0.05  # which NumPy may round the other way
        for place in np.flatnonzero(~is_regular | is_tie).tolist():
            self.previous = seconds.item(place - 1) if place else self.previous
            plain, seconds[place] = seconds[place], self.next(stamps.item(place), False)
            if abs(seconds[place] - plain) > 1e-8:  # the clock has left the stamps
                rest = stamps[place + 1 :].tolist()
                seconds[place + 1 :] = [self.next(stamp, False) for stamp in rest]
                break
        return seconds

    def _irregular(self, stamp: float, step: float, after_loss: bool) -> float:
        expected = self.previous + self.period
        if step > EQUAL_SECONDS:
            if not after_loss and self._strays(stamp, step):
                return expected
            if self._is_join(stamp, step):
                self.origin = stamp - expected
                return expected
            return self.previous + step
        if step > -JUMP_PERIODS * self.period:  # half steps let the stamps catch up
            return self.previous + self.period / 2
        restarted = -1.0 if self.restart is None else stamp - self.restart - self.previous
        if not EQUAL_SECONDS < restarted <= self.max_jump:
            self.restart = stamp - expected
            return expected
        return self.previous + restarted

    def _strays(self, stamp: float, step: float) -> bool:
        return step > JUMP_PERIODS * self.period and self.stamps().come_back(stamp - step, stamp)

    def _is_join(self, stamp: float, step: float) -> bool:
        """Whether a jump ahead is another recording's clock, and not a frame being held."""
        far = step > self.max_jump + self.period
        return far and not self.stamps().sound_fills(stamp - step, stamp)
