"""A file's own timestamps to the times that a player shows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from kfds.arrays import Array
from kfds.video.damage import MAX_JUMP_SECONDS

EQUAL_SECONDS = 1e-6
JUMP_PERIODS = 2.5
MAX_HOLD_SECONDS = 24 * 3600


class Clock:
    """Gives the frames of one video, in showing order, strictly increasing seconds."""

    def __init__(self, period: float, joinable: bool, all_stamps: Callable[[], Array]) -> None:
        """`all_stamps` reads every packet's time, in file order. Only a jump calls for it."""
        self.period, self.all_stamps = period, all_stamps
        self.max_jump = MAX_JUMP_SECONDS if joinable else MAX_HOLD_SECONDS
        self.previous = -period
        self.origin: float | None = None  # the stamp of second 0
        self.restart: float | None = None  # the same, while the stamps have fallen far behind

    def start(self, stamp: float | None, lead: float, after_loss: bool) -> float:
        """The first frame comes `lead` seconds after the file begins."""
        strays = stamp is not None and not after_loss and self._strays(stamp, lead)
        if strays or not 0 < lead <= self.max_jump:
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

    def _irregular(self, stamp: float, step: float, after_loss: bool) -> float:
        expected = self.previous + self.period
        if step > EQUAL_SECONDS:
            if not after_loss and self._strays(stamp, step):
                return expected
            if step > self.max_jump + self.period:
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
        """Whether later packets come back to the stretch of time that this one jumps over."""
        if step <= JUMP_PERIODS * self.period:
            return False
        stamps, order = self._stamps
        bounds = stamp - step + EQUAL_SECONDS, stamp - EQUAL_SECONDS
        first, own = np.searchsorted(stamps, bounds)
        return own < len(order) and bool((order[first:own] > order[own]).any())

    @cached_property
    def _stamps(self) -> tuple[Array, Array]:
        """Sorted, with each one's place in the file."""
        stamps = self.all_stamps()
        order = np.argsort(stamps, kind="stable")
        return stamps[order], order
