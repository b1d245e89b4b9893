"""What a video shows when: one moment, or all of them as arrays."""

from dataclasses import dataclass

import av
import numpy as np

from kfds.common.arrays import Array

Frame = av.VideoFrame


@dataclass(slots=True)
class Moment:
    """A frame on screen, or a stretch whose frames are lost. Times are on a player's clock."""

    index: int  # of the frame, or of the next one
    frame: Frame | None  # None if it is lost, or was not asked for
    start: float
    end: float  # infinite where the rest of the file is lost
    reach: float  # the latest start of a range that it belongs to: after `start` if it is held
    damage: str | None = None
    lost: bool = False


@dataclass(frozen=True)
class FrameTimes:
    """The moments of a video that are known without decoding, so that none is lost."""

    starts: Array
    ends: Array
    reaches: Array
    key_frames: Array  # the numbers of those that decode without any other

    @classmethod
    def of_pictures(cls, edges: Array) -> "FrameTimes":
        """For separate pictures, each shown from one edge to the next."""
        return cls(edges[:-1], edges[1:], edges[:-1], np.arange(len(edges) - 1))

    def __len__(self) -> int:
        return len(self.starts)

    def moment(self, index: int, frame: Frame | None = None) -> Moment:
        start, end = self.starts.item(index), self.ends.item(index)
        return Moment(index, frame, start, end, self.reaches.item(index))
