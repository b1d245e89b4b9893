"""The K frames that leave every other frame closest to a keyframe."""

import math
from dataclasses import dataclass

import numpy as np

from kfds.arrays import Array, centres
from kfds.selection.method import Footage, Selection, ThumbnailMethod

# A long clip is solved in consecutive blocks, each on a sample of its frames, so that time and
# memory grow in line with its length.
MAX_PICKS = 128
MAX_CANDIDATES = 768
MAX_SWEEPS = 4


@dataclass(frozen=True)
class Medoids(ThumbnailMethod):
    summary = "the frames that leave the others closest to a keyframe"
    score_name = "distance from the nearest keyframe"

    def choose(self, clip: Footage, count: int) -> Selection:
        blocks = math.ceil(count / MAX_PICKS)
        picks: list[int] = []
        for block in range(blocks):
            first, last = block * count // blocks, (block + 1) * count // blocks
            start, stop = first * len(clip) // count, last * len(clip) // count
            sample = start + np.array(centres(stop - start, min(stop - start, MAX_CANDIDATES)))
            distances = self.distances(clip.rows[sample], clip.rows[sample])
            picks += sample[medoids(distances, last - first)].tolist()
            clip.tick()
        return Selection(sorted(picks))

    def distances(self, first: Array, second: Array) -> Array:
        a, b = (rows.reshape(len(rows), -1).astype(np.float32) for rows in (first, second))
        centre = a.mean(axis=0)  # keeps the products small enough for float32
        a, b = a - centre, b - centre
        squared = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T)
        return np.asarray(np.sqrt(np.maximum(squared, 0)))

    def scores(self, clip: Footage, indices: list[int]) -> Array:
        """Each frame's distance from the nearest of the keyframes around it."""
        scores = np.zeros(len(clip))
        for start in range(0, len(clip), MAX_CANDIDATES):
            place = int(np.searchsorted(indices, start))
            around = indices[max(0, place - MAX_CANDIDATES) : place + MAX_CANDIDATES]
            block = slice(start, start + MAX_CANDIDATES)
            scores[block] = self.distances(clip.rows[block], clip.rows[around]).min(axis=1)
        scores[indices] = 0
        return scores


def medoids(distances: Array, count: int) -> list[int]:
    """Start from evenly spaced frames, and swap each for the best other while that helps."""
    picks = centres(len(distances), count)
    if count == 1:
        return [int(distances.sum(axis=1).argmin())]
    to_picks = distances[picks]
    for _ in range(MAX_SWEEPS):
        before = picks.copy()
        for slot in range(count):
            to_picks[slot] = np.inf
            costs = np.minimum(distances, to_picks.min(axis=0)).sum(axis=1)
            current = costs[picks[slot]]
            costs[picks] = np.inf
            if costs.min() < current * (1 - 1e-6):
                picks[slot] = int(costs.argmin())
            to_picks[slot] = distances[picks[slot]]
        if picks == before:
            break
    return picks
