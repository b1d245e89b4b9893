"""How well keyframes summarise a clip: equations 12 to 14 of the Norm of Rows paper."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array

BLOCK = 1024


class Quality(NamedTuple):
    coverage: float
    redundancy: float  # NaN for a single keyframe
    diversity: float


def summary_quality(features: Array, keyframes: Sequence[int]) -> Quality:
    """`features` is [N, C], a row for every frame; similarity is the cosine."""
    unit = features.astype(np.float32)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-12)
    kept = unit[list(keyframes)]
    count = len(keyframes)
    nearest = [(unit[i : i + BLOCK] @ kept.T).max(axis=1) for i in range(0, len(unit), BLOCK)]
    # The sum over all pairs is the squared length of the sum; a frame with itself is left out.
    pairs = np.square(kept.sum(axis=0, dtype=float)).sum() - np.square(kept, dtype=float).sum()
    redundancy = float(pairs) / (count * (count - 1)) if count > 1 else np.nan
    return Quality(float(np.concatenate(nearest).mean()), redundancy, 1 - redundancy)
