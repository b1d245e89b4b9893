"""Frames that a caller has decoded already, read as a video."""

import sys
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.video.reader import Frame, Moment, Video


class FramesInMemory(Video):
    def __init__(self, images: Pixels, times: Array) -> None:
        """uint8 [N, H, W, 3] RGB or [N, H, W] grey, and when each shows."""
        self.images, self.starts = images, times.tolist()
        self.max_pixels, self.pixel_aspect, self.has_times = sys.maxsize, 1, True
        self.nominal_fps = self.period = 1

    @cached_property
    def timeline(self) -> list[Moment]:
        return list(self.moments(()))

    def moments(
        self, wanted: Collection[int] | None = None, small: bool = False
    ) -> Iterator[Moment]:
        format = "rgb24" if self.images.ndim == 4 else "gray"
        ends = [*self.starts[1:], self.starts[-1] + self.period]
        for index, (start, end) in enumerate(zip(self.starts, ends, strict=True)):
            frame = None
            if wanted is None or index in wanted:
                frame = Frame.from_ndarray(np.ascontiguousarray(self.images[index]), format)
            yield Moment(index, frame, start, end, start)
