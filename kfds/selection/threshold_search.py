"""Finding the threshold at which the rule keeps a given number of frames."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array
from kfds.selection.method import ClipFrames

MAX_PASSES = 12
BLOCK = 32  # pairs of frames per call: enough to hide NumPy's overhead, and still in the cache


class Walk(NamedTuple):
    """One pass of the rule. Every threshold in [floor, ceiling) keeps the same frames."""

    kept: list[int]
    floor: float
    ceiling: float
    size: float  # how many frames it keeps


def search(
    walk: Callable[[float], Walk], count: float, guess: float, passes: int = MAX_PASSES
) -> Walk:
    """The walk closest to `count` frames from above, or the walk at 0 if that has fewer.

    The count is not monotonic in the threshold and skips values, so an exact hit may not exist.
    """
    best = walk(0.0)
    low, high = best.ceiling, math.inf
    for _ in range(passes - 1):
        if best.size <= count or low >= high:
            break
        tried = walk(max(guess, low) if high == math.inf else (low + high) / 2)
        if tried.size < count:
            high = tried.floor
        else:
            low = tried.ceiling
            guess = 2 * tried.ceiling
            best = min(best, tried, key=lambda candidate: candidate.size)
    return best


def between(
    clip: ClipFrames, distance: Callable[[Array, Array], Array], later: Array, earlier: Array
) -> Array:
    """The distance of each frame in `later` from its partner in `earlier`."""
    distances = np.empty(len(later))
    frames = clip.descriptors
    for start in range(0, len(later), BLOCK):
        part = slice(start, start + BLOCK)
        distances[part] = distance(frames[later[part]], frames[earlier[part]])
        clip.heartbeat()
    return distances


class Walker:
    """Runs the rule on one clip at any threshold, remembering distances between passes."""

    def __init__(
        self, clip: ClipFrames, distance: Callable[[Array, Array], Array], lookahead: int
    ) -> None:
        self.clip, self.distance, self.lookahead = clip, distance, lookahead
        frames = clip.descriptors
        near = np.zeros((len(clip), lookahead))
        for start in range(0, len(clip), BLOCK):
            for lag in range(1, min(lookahead + 1, len(clip) - start)):
                later = frames[start + lag : start + lag + BLOCK]
                stop = start + len(later)
                near[start:stop, lag - 1] = distance(later, frames[start:stop])
            clip.heartbeat()
        self.steps = near[:-1, 0]
        # reach[i][j]: the greatest distance from frame i to frames i+1 .. i+1+j. It is sorted,
        # so the next keyframe is a bisection away.
        self.reach: list[list[float]] = np.maximum.accumulate(near, axis=1).tolist()

    def guess(self, gap: float) -> float:
        """A threshold that might keep one frame in `gap`."""
        moving = np.sort(self.steps[self.steps > 0])
        return float(moving[len(moving) // 2]) * math.sqrt(gap) if len(moving) else 0.0

    def walk(self, threshold: float) -> Walk:
        kept = [0]
        floor = 0.0
        ceiling = math.inf
        anchor = 0
        last = len(self.clip) - 1
        while True:
            reach = self.reach[anchor]
            while reach[-1] <= threshold and anchor + len(reach) < last:
                self._extend(anchor, reach)
            skipped = bisect_right(reach, threshold)
            if skipped and reach[skipped - 1] > floor:
                floor = reach[skipped - 1]
            if skipped == len(reach):
                return Walk(kept, floor, ceiling, len(kept))
            if reach[skipped] < ceiling:
                ceiling = reach[skipped]
            anchor += skipped + 1
            kept.append(anchor)

    def _extend(self, anchor: int, reach: list[float]) -> None:
        start = anchor + len(reach) + 1
        length = min(BLOCK, max(self.lookahead, len(reach) // 2))
        frames = self.clip.descriptors
        distances = self.distance(frames[start : start + length], frames[anchor])
        reach.extend(accumulate(distances.tolist(), max, initial=reach.pop()))
        self.clip.heartbeat()

    def trim(self, kept: list[int], count: int) -> list[int]:
        """Drop frames down to `count`: nearest to its predecessor first, then the smallest gap."""
        end = len(self.clip)
        after = dict(pairwise([*kept, end]))
        before = {right: left for left, right in after.items()}

        def entries(indices: list[int]) -> dict[int, tuple[float, int, int]]:
            earlier = np.array([before[index] for index in indices])
            distances = between(self.clip, self.distance, np.array(indices), earlier).tolist()
            return {
                i: (d, after[i] - before[i], i) for i, d in zip(indices, distances, strict=True)
            }

        current = entries(kept[1:])
        heap = sorted(current.values())
        while len(current) >= count:
            popped = heapq.heappop(heap)
            index = popped[2]
            if current.get(index) != popped:  # superseded when a neighbour was dropped
                continue
            del current[index]
            left, right = before[index], after[index]
            after[left], before[right] = right, left
            for neighbour, entry in entries(list({left, right} - {0, end})).items():
                current[neighbour] = entry
                heapq.heappush(heap, entry)
        return [0, *current]
