"""Keyframes at the pauses of motion: the action template paper's optical flow baseline."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kfds.common.arrays import Array, Pixels
from kfds.errors import check_whole
from kfds.selection.method import (
    BuiltIn,
    ClipFrames,
    Describer,
    Selection,
    View,
    filled,
    frame_by_frame,
)

MIN_SIDE = 64  # DIS refuses, or crashes on, frames too small for its pyramid
MAX_REPEATS = 3  # a longer run of equal frames is a real pause, not frame-rate conversion
REPEAT_SHARE = 0.2  # compression leaves a repeat a little motion


@dataclass(frozen=True)
class OpticalFlow(BuiltIn):
    summary = "the most prominent local minima of dense optical flow"
    score_name = "optical flow from the frame before"

    size: int = 120

    def __post_init__(self) -> None:
        check_whole("--param size", self.size, MIN_SIDE, 2160)

    def view(self) -> View:
        return View(self.size, square=False)

    def describer(self) -> Describer:
        return frame_by_frame(FlowMeter())

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        moving = _without_repeats(clip.descriptors[1:]) + 1
        minima, depths = pauses(clip.descriptors[moving])
        best = minima[np.argsort(-depths, kind="stable")[:count]]
        return filled(moving[best].tolist(), count, len(clip))

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        return clip.descriptors


class FlowMeter:
    """Frame -> the sum of |u| + |v| over the flow from the frame before."""

    def __init__(self) -> None:
        # One per clip: it keeps settings from earlier frame sizes.
        self.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self.previous: Array | None = None

    def __call__(self, frame: Pixels) -> Array:
        height, width = frame.shape
        current = cv2.resize(frame, (max(width, MIN_SIDE), max(height, MIN_SIDE)))
        previous, self.previous = self.previous, current
        if previous is None:
            return np.array(np.nan)
        field = self.flow.calc(previous, current, None)  # type: ignore[call-overload]
        return np.array(cv2.norm(field, cv2.NORM_L1))


def pauses(motion: Array) -> tuple[Array, Array]:
    """The local minima, a flat one by its middle, and the prominence of each."""
    starts = np.flatnonzero(np.diff(motion, prepend=np.inf))
    levels = motion[starts]
    lowest = np.flatnonzero((levels[1:-1] < levels[:-2]) & (levels[1:-1] < levels[2:])) + 1
    rims = np.minimum(_rims(levels), _rims(levels[::-1])[::-1])
    return (starts[lowest] + starts[lowest + 1] - 1) // 2, (rims - levels)[lowest]


def _rims(levels: Array) -> Array:
    """For each level, the highest since the last that was lower than it."""
    rims = []
    lower: list[tuple[float, float]] = []  # a stack of (level, its rim)
    for level in levels.tolist():
        rim = level
        while lower and lower[-1][0] >= level:
            rim = max(rim, lower.pop()[1])
        lower.append((level, rim))
        rims.append(rim)
    return np.array(rims)


def _without_repeats(motion: Array) -> Array:
    """Indices of the frames that do not just repeat the one before, amid motion on both sides."""
    padded = np.pad(motion, MAX_REPEATS)
    peaks = sliding_window_view(padded, MAX_REPEATS).max(axis=1)
    around = np.minimum(peaks[: len(motion)], peaks[MAX_REPEATS + 1 :])
    return np.flatnonzero(motion >= REPEAT_SHARE * around)
