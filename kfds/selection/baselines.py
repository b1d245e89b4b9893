"""Methods that never look at the pictures."""

from dataclasses import dataclass

import numpy as np

from kfds.common.arrays import centres
from kfds.selection.budget import Budget
from kfds.selection.method import BuiltIn, ClipFrames, Selection


@dataclass(frozen=True)
class Uniform(BuiltIn):
    summary = "the centres of K equal parts"
    default_budget = Budget("ratio", 0.5)

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        return Selection(centres(len(clip), count))


@dataclass(frozen=True)
class Random(BuiltIn):
    summary = "K frames drawn by the seed and the clip's key"
    uses_seed = True
    default_budget = Budget("ratio", 0.5)

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        drawn = np.random.default_rng(clip.seed).choice(len(clip), count, replace=False)
        return Selection(sorted(drawn.tolist()))


@dataclass(frozen=True)
class All(Uniform):
    summary = "every frame"
    budgets = ()
    default_budget = Budget("none")

    def choose_freely(self, clip: ClipFrames, value: float) -> Selection:
        return Selection(list(range(len(clip))))
