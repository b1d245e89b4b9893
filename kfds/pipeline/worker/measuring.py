"""What kfds itself notes of the frames that a method looks at."""

import math
from array import array
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.selection import junk
from kfds.splits.copies import signature_of
from kfds.video.converter import FrameConverter
from kfds.video.moments import Frame

SIDE = 128  # of the grey squares on which sharpness is measured, and under --skip everything
SHARPNESS_SECONDS = 2  # between measurements, unless blurred frames are to be skipped
BLOCK = 4096  # frames at a time, so that a long clip is never copied whole


class Measured(NamedTuple):
    """All are arrays, so that they can be cached with descriptors."""

    flags: Array  # of `junk`, for each frame that was looked at
    figures: Array  # brightness, sharpness and motion
    signature: Array


class Meter:
    """For one piece. Without --skip it reuses the method's thumbnails, and so costs little."""

    def __init__(
        self, converter: FrameConverter, skip: Collection[str], scratch: str | None
    ) -> None:
        self.converter, self.skip = converter, skip
        self.points = DescriptorBuffer(junk.grid_points, 32, scratch)
        self.sharpness = array("f")  # across and down
        self.next_sharpness = -math.inf
        self.repeats = junk.Repeats()
        self.are_repeats: list[bool] = []

    def add_thumbnails(self, frames: Pixels) -> None:
        if not self.skip and min(frames.shape[1:3]) >= junk.GRID:
            self.points.add_batch(frames)

    def add(self, frame: Frame, seconds: float) -> None:
        is_due = seconds >= self.next_sharpness
        if not (is_due or self.skip):
            return
        grey = self.converter.thumbnail(frame, SIDE, False, True)
        if is_due or "blurred" in self.skip:
            self.sharpness.extend(junk.sharpness(grey))
            self.next_sharpness = seconds + SHARPNESS_SECONDS
        if self.skip:
            self.points.add(grey)
        if "repeated" in self.skip:
            self.are_repeats.append(self.repeats.is_repeat(grey))

    def finish(self, times: Array) -> Measured | None:
        """None if the method's thumbnails were too small to tell anything."""
        if not len(points := self.points.finish()):
            return None
        sharpness = np.reshape(self.sharpness, (-1, 2))
        spreads, jumps, change = [], [], 0
        for start in range(0, len(points), BLOCK):
            spreads.append(junk.spreads(points[start : start + BLOCK]))
            block = points[start : start + BLOCK + 1]
            changes = np.maximum(block[1:], block[:-1]) - np.minimum(block[1:], block[:-1])
            jumps.append(changes.max(axis=1))
            change += int(changes.sum(dtype=np.uint32))
        blank = junk.are_blank(points, np.concatenate(spreads), np.concatenate(jumps), times)
        flags = junk.BLANK * blank.astype(np.uint8)
        if "blurred" in self.skip:
            blurred = junk.are_blurred(sharpness[~blank], times[~blank])
            flags[np.flatnonzero(~blank)[blurred]] |= junk.BLURRED
        flags[np.flatnonzero(self.are_repeats)] |= junk.REPEATED
        motion = change / max(points.size - points.shape[1], 1)
        signature = signature_of(points, times)
        figures = np.array([signature[0].mean(dtype=float), sharpness.mean(), motion]).round(3)
        return Measured(flags, figures, signature)
