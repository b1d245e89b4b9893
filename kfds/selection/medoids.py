"""The K frames that leave every other frame closest to a keyframe."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from kfds.common.arrays import Array, Pixels, centres
from kfds.selection.method import BuiltIn, ClipFrames, Selection, View

# Frames are compared by edges and colour in a grid of cells. Tuned on UCF101's training groups
# and confirmed on UCF11. Larger thumbnails, sharpness and a term for time added nothing.
SIDE = 64
CELLS = 16
COLOUR_WEIGHT = 0.5
POWER = 0.35  # of the squared distance: like a backbone's, it levels off as frames grow apart

# A long clip is solved in consecutive blocks, each on a sample of its frames, so that time and
# memory grow in line with its length.
MAX_PICKS = 128
MAX_CANDIDATES = 768
MAX_SWEEPS = 4


@dataclass(frozen=True)
class Medoids(BuiltIn):
    summary = "the frames that leave the others closest to a keyframe"
    score_name = "distance from the nearest keyframe"
    avoids_blank = True

    def view(self) -> View:
        return View(SIDE, color=True)

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        blocks = math.ceil(count / MAX_PICKS)
        picks: list[int] = []
        for block in range(blocks):
            first, last = block * count // blocks, (block + 1) * count // blocks
            start, stop = first * len(clip) // count, last * len(clip) // count
            sample = start + np.array(centres(stop - start, min(stop - start, MAX_CANDIDATES)))
            picks += sample[medoids(distances(clip.descriptors[sample]), last - first)].tolist()
            clip.heartbeat()
        return Selection(sorted(picks))

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        """Each frame's distance from the nearest keyframe of its stretch of the clip."""
        scores = np.zeros(len(clip))
        keyframes = np.array(indices)
        for start in range(0, len(clip), MAX_CANDIDATES):
            block = np.arange(start, min(start + MAX_CANDIDATES, len(clip)))
            first, last = np.searchsorted(keyframes, block[[0, -1]])
            around = keyframes[max(0, first - 1) : last + 1]
            both = np.union1d(block, around)
            nearest = distances(clip.descriptors[both])[np.searchsorted(both, around)].min(axis=0)
            scores[block] = nearest[np.searchsorted(both, block)]
        return scores


def distances(frames: Pixels) -> Array:
    """RGB [N, SIDE, SIDE, 3] -> [N, N], with a mean near 1."""
    # As one tall image, so that each step is one call.
    tall = frames.reshape(-1, SIDE, 3)
    grey = cv2.cvtColor(tall, cv2.COLOR_RGB2GRAY)
    above = np.roll(grey.reshape(-1, SIDE, SIDE), 1, axis=1).reshape(grey.shape)
    edges = [_cells(cv2.absdiff(grey, beside)) for beside in (above, np.roll(grey, 1, axis=1))]
    colour = cv2.cvtColor(_cells(tall), cv2.COLOR_RGB2YCrCb)[..., 1:]
    squared = _squared_distances(np.sqrt(np.hstack(edges)).reshape(len(frames), -1))
    squared += COLOUR_WEIGHT * _squared_distances(colour.reshape(len(frames), -1))
    return np.asarray(squared**POWER)


def _cells(tall: Array) -> Array:
    # Halved twice, in whole numbers: OpenCV is many times faster at that than at any other ratio.
    while tall.shape[1] > CELLS:
        tall = cv2.resize(tall, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return tall.astype(np.float32)


def _squared_distances(vectors: Array) -> Array:
    """Between all pairs, relative to their mean."""
    centred = vectors - vectors.mean(axis=0)  # keeps the products small enough for float32
    products = centred @ centred.T
    lengths = products.diagonal()
    squared = np.maximum(lengths[:, None] + lengths - 2 * products, 0)
    return np.asarray(squared / max(squared.mean(), 1e-9))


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
