"""For `confident` with timed labels: a probe that knows a frame also by how it moves."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from kfds.common.arrays import Array, unit
from kfds.selection.method import Excerpt

RIDGE = 2.0  # times the features' mean variance
NEIGHBOUR = 2  # a frame is compared with those that the method sees this far before and after it
VIEWS = 3  # how many vectors `in_context` makes of a frame's one
BACKGROUND = -1


def in_context(features: Array, places: Array, clip_mean: Array) -> Array:
    """[len(places), VIEWS * D], of a clip's [N, D].

    Each is the frame less its clip's mean, and the signed and absolute change around it. The sign
    tells a backswing from a downswing.
    """
    before = unit(features[np.maximum(places - NEIGHBOUR, 0)])
    after = unit(features[np.minimum(places + NEIGHBOUR, len(features) - 1)])
    return np.hstack([unit(features[places]) - clip_mean, after - before, abs(after - before)])


def has_moments(excerpt: Excerpt) -> bool:
    """Whether some label is true of only some of its frames."""
    return any(not frames.all() for frames in _frames_by_class(excerpt).values())


def fit_probe(excerpts: Sequence[Excerpt]) -> tuple[Array, Array]:
    """The mean, and [VIEWS * D, classes] weights: ridge regression, with classes weighing alike."""
    by_excerpt = [_frames_by_class(excerpt) for excerpt in excerpts]
    sizes = Counter[int]()
    for found in by_excerpt:
        sizes.update({label: int(frames.sum()) for label, frames in found.items()})
    rows = {label: row for row, label in enumerate(sorted(sizes))}
    width = VIEWS * excerpts[0].frames.descriptors.shape[1]
    means, moments = np.zeros((len(rows), width)), np.zeros((width, width), np.float32)
    for excerpt, found in zip(excerpts, by_excerpt, strict=True):
        features = excerpt.frames.descriptors
        inputs = in_context(features, np.arange(len(features)), unit(features).mean(axis=0))
        weights = np.zeros(len(features), np.float32)
        for label, frames in found.items():
            means[rows[label]] += inputs[frames].sum(axis=0) / sizes[label]
            weights += frames / (sizes[label] * len(rows))
        weighted = inputs * np.sqrt(weights)[:, None]
        moments += weighted.T @ weighted
    mean = means.mean(axis=0)
    covariance = moments - np.outer(mean, mean)
    covariance[np.diag_indices(width)] += RIDGE * np.trace(covariance) / width + 1e-9
    wanted = [row for label, row in rows.items() if label != BACKGROUND]
    return mean, np.linalg.solve(covariance, (means[wanted] - mean).T) / len(rows)


def class_by_class(scores: Array) -> Iterator[int]:
    """Frames by their [N, classes] scores: each class's surest, then each one's second, and on."""
    seen = set()
    for frames in np.argsort(-scores, axis=0, kind="stable"):
        sureness = scores[frames, np.arange(len(frames))]
        for frame in frames[np.argsort(-sureness, kind="stable")].tolist():
            if frame not in seen:
                seen.add(frame)
                yield frame


def _frames_by_class(excerpt: Excerpt) -> dict[int, Array]:
    """[N] flags for each class in it. A brief label also counts for the frames beside it."""
    times = excerpt.frames.timestamps
    step = float(np.median(np.diff(times))) if len(times) > 1 else np.inf
    found: dict[int, Array] = {}
    for start, end, label in excerpt.segments or ():
        if end - start < 1.5 * step:
            start, end = start - 1.5 * step, start + 1.5 * step
        found[label] = found.get(label, False) | ((times >= start - 1e-3) & (times < end - 1e-3))
    found[BACKGROUND] = ~np.any([np.zeros(len(times), bool), *found.values()], axis=0)
    return {label: frames for label, frames in found.items() if frames.any()}
