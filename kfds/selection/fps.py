"""A fixed rate, by timestamp."""

from dataclasses import dataclass

import numpy as np

from kfds.selection.budget import Budget
from kfds.selection.method import BuiltIn, ClipFrames, Selection, filled

SLACK_SECONDS = 1e-6  # a frame on a tick must not miss it by rounding


@dataclass(frozen=True)
class Fps(BuiltIn):
    summary = "the first frame at or after each tick of a clock"
    budgets = ("fps",)
    default_budget = Budget("fps", 1)

    def choose_freely(self, clip: ClipFrames, value: float) -> Selection:
        ticks_passed = np.floor((clip.timestamps - clip.timestamps[0] + SLACK_SECONDS) * value)
        return Selection(np.flatnonzero(np.diff(ticks_passed, prepend=-1)).tolist())

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        """Under --min-frames or --max-frames: the rate at which the clip has `count` ticks."""
        if count == 1:
            return Selection([0])
        seconds = np.ptp(clip.timestamps) * len(clip) / (len(clip) - 1)
        return filled(self.choose_freely(clip, count / seconds).indices[:count], count, len(clip))
