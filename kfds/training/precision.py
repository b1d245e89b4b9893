"""Mean average precision, and how far it can be trusted. It needs no torch."""

import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kfds.clips.keys import stable_uniform
from kfds.clips.segments import BACKGROUND
from kfds.common.arrays import Array
from kfds.training.results import ClipPrediction
from kfds.training.uncertainty import ALPHA

MAX_BLOCKS = 50


def average_precision(truths: Array, scores: Array, weights: Array) -> Array:
    """[N] flags and scores, and [K, N] weights of the clips -> [K]; NaN where none is true."""
    order = np.argsort(-scores, kind="stable")
    last_of_ties = np.r_[np.diff(scores[order]) != 0, True]
    taken = np.cumsum(weights[:, order], axis=1)[:, last_of_ties]
    hits = np.cumsum(weights[:, order] * truths[order], axis=1)[:, last_of_ties]
    summed = (np.diff(hits, prepend=0) * hits / np.maximum(taken, 1)).sum(axis=1)
    return np.where(hits[:, -1] > 0, summed / np.maximum(hits[:, -1], 1), np.nan)


def blocks_of(groups: Iterable[str]) -> dict[str, int]:
    """Each group's block, of which one at a time is left out. Many groups share blocks."""
    order = sorted(set(groups), key=lambda group: stable_uniform(0, group))
    return {group: place % MAX_BLOCKS for place, group in enumerate(order)}


def label_flags(clips: Sequence[ClipPrediction], classes: list[str]) -> Array:
    """[N, classes]."""
    numbers, flags = (
        {name: n for n, name in enumerate(classes)},
        np.zeros((len(clips), len(classes)), bool),
    )
    for row, clip in zip(flags, clips, strict=True):
        row[[numbers[name] for name in clip.labels]] = True
    return flags


def scored_classes(truths: Array, classes: list[str]) -> list[int]:
    """Those that some clip has. Background counts only if there is nothing else."""
    present = np.flatnonzero(truths.any(axis=0)).tolist()
    return [number for number in present if classes[number] != BACKGROUND] or present


def precision_means(
    clips: Sequence[ClipPrediction], classes: list[str], blocks: Mapping[str, int]
) -> Array:
    """The mean average precision of all clips, and then without each block."""
    truths, scores = label_flags(clips, classes), np.array([clip.probabilities for clip in clips])
    left_out = np.arange(-1, max(blocks.values()) + 1)
    weights = left_out[:, None] != np.array([blocks[clip.group] for clip in clips])
    scored = scored_classes(truths, classes)
    return mean_of_known(
        np.array([average_precision(truths[:, n], scores[:, n], weights) for n in scored])
    )


def mean_of_known(values: Array) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of nothing but NaN, it is NaN
        return np.asarray(np.nanmean(values, axis=0))


def pseudo_values(means: Array) -> Array:
    """The jackknife's: one for each block, whose spread is that of independent measurements."""
    whole, without = means[0], np.nan_to_num(means[1:], nan=means[0])
    return np.asarray(whole + (len(without) - 1) * (without.mean() - without))


def jackknife_interval(means: Array) -> tuple[float, float] | None:
    """95%, with groups as the independent unit. None with fewer than two."""
    from scipy.special import stdtrit

    values = pseudo_values(means)
    if len(values) < 2:
        return None
    margin = stdtrit(len(values) - 1, 1 - ALPHA / 2) * values.std(ddof=1) / len(values) ** 0.5
    if margin < 1e-9:  # all groups agree, but a sample may miss some that do not
        margin = 1 - ALPHA ** (1 / len(values))
    return float(max(0, means[0] - margin)), float(min(1, means[0] + margin))
