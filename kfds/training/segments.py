"""From the probabilities of a recording's windows to what happens when. It needs no torch."""

from collections.abc import Sequence

import numpy as np

from kfds.clips.segments import BACKGROUND
from kfds.common.arrays import Array, runs_of
from kfds.training.results import PredictedSegment

THRESHOLD = 0.5


def decided(probabilities: Array) -> Array:
    """[N, classes] flags: the classes that are likelier than not, and always the likeliest."""
    likeliest = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    return np.asarray(likeliest | (probabilities >= THRESHOLD))


def joined(bounds: Array, probabilities: Array, classes: Sequence[str]) -> list[PredictedSegment]:
    """For [N, 2] starts and ends. Each moment has the mean of the windows that hold it."""
    edges, places = np.unique(bounds.round(6), return_inverse=True)
    sums, counts = np.zeros((len(edges) - 1, len(classes))), np.zeros(len(edges) - 1)
    for (first, last), window in zip(places.reshape(-1, 2), probabilities, strict=True):
        sums[first:last] += window
        counts[first:last] += 1
    means = sums / np.maximum(counts, 1)[:, None]
    present, lengths = decided(means) & (counts > 0)[:, None], np.diff(edges)
    segments = []
    for number, name in enumerate(classes):
        for first, last in runs_of(present[:, number]):
            mean = np.average(means[first:last, number], weights=lengths[first:last])
            start, end = float(edges[first]), float(edges[last])
            segments.append(PredictedSegment(start, end, name, float(mean)))
    return sorted(segment for segment in segments if segment.class_name != BACKGROUND)
