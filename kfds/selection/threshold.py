"""Keep the first frame, then each frame farther than a threshold from the last one kept.

The rule is Algorithm 1 of the Norm of Rows paper.
"""

import dataclasses
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kfds.common.arrays import Array
from kfds.selection.budget import COUNTED, Budget
from kfds.selection.method import ClipFrames, Excerpt, Fitted, Selection, ThumbnailMethod, filled
from kfds.selection.threshold_search import MAX_PASSES, Walk, Walker, between, search


@dataclass(frozen=True)
class ThresholdMethod(ThumbnailMethod):
    score_name = "distance from the last keyframe"
    budgets = (*COUNTED, "threshold", "dataset_ratio")
    default_budget = Budget("ratio", 0.5)
    fits_on_labels = False
    # How many distances to compute at once, in the hope of needing them.
    lookahead: ClassVar[int] = 4
    # The search runs on the roots of squared distances, so that a square changes no pick.
    squared: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def magnitude(differences: Array) -> Array:
        """float32 [N, H, W] differences of frames -> [N] distances."""

    def distance(self, first: Array, second: Array) -> Array:
        """Distances between uint8 frames, [N, H, W] against [N, H, W] or [H, W]."""
        return self.magnitude(np.subtract(first, second, dtype=np.int16).astype(np.float32))

    def _walker(self, clip: ClipFrames) -> Walker:
        if self.squared:
            return Walker(clip, lambda a, b: np.sqrt(self.distance(a, b)), self.lookahead)
        return Walker(clip, self.distance, self.lookahead)

    def _threshold(self, walk: Walk) -> float:
        """The middle of the walk's range, which survives being printed and typed again."""
        middle = walk.floor * 1.001 if walk.ceiling == math.inf else (walk.floor + walk.ceiling) / 2
        return middle**2 if self.squared else middle

    def choose_freely(self, clip: ClipFrames, value: float) -> Selection:
        value = clip.fitted.get("threshold", value)
        walk = self._walker(clip).walk(math.sqrt(value) if self.squared else value)
        return Selection(walk.kept, float(value))

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        if count == 1:
            return Selection([0])
        walker = self._walker(clip)
        walk = search(walker.walk, count, walker.guess(len(clip) / count))
        threshold = self._threshold(walk)
        surplus = len(walk.kept) - count
        if surplus > 0:
            return Selection(walker.trim(walk.kept, count), threshold, f"trimmed {surplus}")
        return dataclasses.replace(filled(walk.kept, count, len(clip)), threshold=threshold)

    def needs_fit(self, budget: Budget) -> bool:
        return budget.kind == "dataset_ratio"

    def fit(self, excerpts: Sequence[Excerpt], budget: Budget) -> Fitted:
        """One threshold that keeps the budget's share of the frames that the excerpts stand for."""
        ratio = budget.value
        walkers = [self._walker(excerpt.frames) for excerpt in excerpts]
        lengths = {excerpt.key: excerpt.clip_frames for excerpt in excerpts}
        copies: dict[str, float] = defaultdict(float)  # how many clips like it each stands for
        for excerpt in excerpts:
            frames = excerpt.weight * excerpt.stride * len(excerpt.frames)
            copies[excerpt.key] += frames / excerpt.clip_frames

        def walk_all(threshold: float) -> Walk:
            walks = [walker.walk(threshold) for walker in walkers]
            kept: dict[str, float] = defaultdict(float)
            for excerpt, walk in zip(excerpts, walks, strict=True):
                # In the middle of a clip, a first frame comes half a gap early on average.
                kept[excerpt.key] += excerpt.weight * (walk.size - excerpt.continues / 2)
            size = sum(
                copies[key] * budget.bound(kept[key] / copies[key], lengths[key]) for key in kept
            )
            return Walk([], max(w.floor for w in walks), min(w.ceiling for w in walks), size)

        guess = float(np.mean([walker.guess(1 / ratio) for walker in walkers]))
        count = round(ratio * sum(copies[key] * lengths[key] for key in copies))
        return {"threshold": self._threshold(search(walk_all, count, guess, 2 * MAX_PASSES))}

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        """Each frame's distance from the last keyframe before it."""
        scores = np.full(len(clip), np.nan)
        if indices:
            later = np.arange(indices[0] + 1, len(clip))
            anchors = np.array(indices)[np.searchsorted(indices, later) - 1]
            scores[later] = between(clip, self.distance, later, anchors)
        return scores
