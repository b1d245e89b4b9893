"""Equal steps of accumulated change: the idea of MGSampler (Zhi et al., 2021)."""

from dataclasses import dataclass

import numpy as np

from kfds.common.arrays import Array, centres
from kfds.selection.method import ClipFrames, Selection, ThumbnailMethod, filled

BLOCK = 64  # frames at a time, so that a long clip is never copied whole


@dataclass(frozen=True)
class Motion(ThumbnailMethod):
    summary = "equal steps of accumulated frame-to-frame change"
    score_name = "change from the frame before"

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        total = np.cumsum(self.scores(clip, []))
        if total[-1] == 0:
            return Selection(centres(len(clip), count), note="no motion")
        steps = (np.arange(count) + 0.5) * total[-1] / count
        return filled(np.searchsorted(total, steps).tolist(), count, len(clip))

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        """The mean absolute difference from the frame before."""
        sums = np.zeros(len(clip))
        for start in range(1, len(clip), BLOCK):
            block = clip.descriptors[start - 1 : start + BLOCK]
            change = np.maximum(block[1:], block[:-1]) - np.minimum(block[1:], block[:-1])
            sums[start : start + BLOCK] = change.sum(axis=(1, 2), dtype=np.uint32)
            clip.heartbeat()
        return sums / self.size**2
