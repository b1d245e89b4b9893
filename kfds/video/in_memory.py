"""Frames that a caller has decoded already, read as a video."""

import sys
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.video.moments import Frame, FrameTimes, Moment
from kfds.video.reader import Video


class FramesInMemory(Video):
    def __init__(self, images: Pixels, times: Array) -> None:
        """uint8 [N, H, W, 3] RGB or [N, H, W] grey, and when each shows."""
        self.images, self.starts = images, times
        self.max_pixels, self.pixel_aspect, self.has_times = sys.maxsize, 1, True
        self.nominal_fps = self.period = 1

    @cached_property
    def timeline(self) -> FrameTimes:
        return FrameTimes.of_pictures(np.r_[self.starts, self.starts[-1] + self.period])

    def moments(
        self, wanted: Collection[int] | None = None, small: bool = False
    ) -> Iterator[Moment]:
        format = "rgb24" if self.images.ndim == 4 else "gray"
        for index in range(len(self.images)) if wanted is None else sorted(wanted):
            image = np.ascontiguousarray(self.images[index])
            yield self.timeline.moment(index, Frame.from_ndarray(image, format))
