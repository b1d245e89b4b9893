"""What kfds itself notes of the frames that a method looks at."""

import math
from array import array
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.selection import junk
from kfds.splits.copies import signature_of
from kfds.video.converter import FrameConverter
from kfds.video.moments import Frame

SIDE = 128  # of the grey squares on which sharpness is measured, and under --skip everything
BLOCK = 4096  # frames at a time, so that a long clip is never copied whole


class Measured(NamedTuple):
    """All are arrays, so that they can be cached with descriptors."""

    flags: Array  # of `junk`, for each frame that was looked at
    figures: Array  # brightness, sharpness and motion
    signature: Array


class Meter:
    """For one piece. Without --skip it reuses the method's thumbnails, and so costs little."""

    def __init__(self, converter: FrameConverter, skip: Collection[str]) -> None:
        self.converter, self.skip = converter, skip
        self.points = bytearray()
        self.sharpness = array("f")  # across and down: once a second, or for --skip blurred always
        self.next_second = -math.inf
        self.repeats = junk.Repeats()
        self.are_repeats: list[bool] = []

    def add_thumbnails(self, frames: Pixels) -> None:
        if not self.skip and min(frames.shape[1:3]) >= junk.GRID:
            self.points += junk.grid_points(frames).data

    def add(self, frame: Frame, seconds: float) -> None:
        is_due = seconds >= self.next_second
        if not (is_due or self.skip):
            return
        grey = self.converter.thumbnail(frame, SIDE, False, True)
        if is_due or "blurred" in self.skip:
            self.sharpness.extend(junk.sharpness(grey))
            self.next_second = seconds + 0.999
        if self.skip:
            self.points += junk.grid_points(grey[None]).data
        if "repeated" in self.skip:
            self.are_repeats.append(self.repeats.is_repeat(grey))

    def finish(self, times: Array) -> Measured | None:
        """None if the method's thumbnails were too small to tell anything."""
        if not self.points:
            return None
        points = np.frombuffer(self.points, np.uint8).reshape(len(times), -1)
        sharpness = np.reshape(self.sharpness, (-1, 2))
        spreads, change = [], 0
        for start in range(0, len(points), BLOCK):
            spreads.append(junk.spreads(points[start : start + BLOCK]))
            block = points[start : start + BLOCK + 1]
            change += abs(np.subtract(block[1:], block[:-1], dtype=np.int16)).sum(dtype=np.int64)
        blank = junk.are_blank(np.concatenate(spreads), times)
        flags = junk.BLANK * blank.astype(np.uint8)
        if "blurred" in self.skip:
            blurred = junk.are_blurred(sharpness[~blank], times[~blank])
            flags[np.flatnonzero(~blank)[blurred]] |= junk.BLURRED
        flags[np.flatnonzero(self.are_repeats)] |= junk.REPEATED
        motion = change / max(points.size - points.shape[1], 1)
        figures = np.array([points.mean(), sharpness.mean(), motion]).round(3)
        return Measured(flags, figures, np.frombuffer(signature_of(points, times), np.uint8))
