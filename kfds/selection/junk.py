"""Frames that are not worth keeping: blank, blurred and repeated ones."""

import cv2
import numpy as np

from kfds.common.arrays import Array, Pixels, centres, runs_of

BLANK, BLURRED, REPEATED = 1, 2, 4
FLAGS = {"blank": BLANK, "blurred": BLURRED, "repeated": REPEATED}

GRID = 16  # a frame is sampled at this many points each way
# On real clips, titles and black frames have four fifths of their points within 2 greys. A night
# scene spreads them over ten or more, as a fade does, but does not border on such a frame.
FLAT_POINTS = GRID * GRID * 4 // 5
FLAT_GREYS, FADING_GREYS, FADING_SECONDS = 2, 20, 0.5
MOVING_GREYS, MOVING_SHARE = 48, 0.25
BLURRED_SHARE, USUAL_SECONDS = 0.45, 10  # of the sharpness that is usual around it
REPEAT_SIDE, REPEAT_GREYS = 32, 3


def grid_points(frames: Pixels) -> Pixels:
    """[B, H, W] grey or [B, H, W, 3] RGB -> [B, GRID * GRID] grey."""
    rows, columns = (centres(length, GRID) for length in frames.shape[1:3])
    points = frames.take(rows, axis=1).take(columns, axis=2)
    if points.ndim == 4:
        return np.asarray(cv2.cvtColor(points.reshape(len(points), -1, 3), cv2.COLOR_RGB2GRAY))
    return points.reshape(len(points), -1)


def spreads(points: Pixels) -> Array:
    """For each frame, the narrowest range of greys that holds FLAT_POINTS of its points."""
    ordered = np.sort(points, axis=1, kind="stable")
    return np.asarray((ordered[:, FLAT_POINTS:] - ordered[:, :-FLAT_POINTS]).min(axis=1))


def are_blank(points: Pixels, spread: Array, jumps: Array, times: Array) -> Array:
    """Flat frames, and the last of a fade on either side of them.

    `jumps` are the most that a point changes from each frame to the next.
    """
    is_flat = spread <= FLAT_GREYS
    if is_flat.any():
        for start, stop in runs_of(is_flat):  # someone may move before a plain backdrop
            moves = np.count_nonzero(jumps[start : stop - 1] > MOVING_GREYS)
            is_quick = moves > max(2, MOVING_SHARE * (stop - start))
            is_flat[start:stop] = not (is_quick or _drifts(points[start:stop], times[start:stop]))
    if not is_flat.any():
        return is_flat
    is_faint = spread <= FADING_GREYS
    runs, flat = np.cumsum(~is_faint), np.flatnonzero(is_flat)
    following = np.searchsorted(flat, np.arange(len(spread)))
    nearest = flat[np.clip([following - 1, following], 0, len(flat) - 1)]
    borders = (runs[nearest] == runs) & (abs(times[nearest] - times) <= FADING_SECONDS)
    return np.asarray(is_faint & borders.any(axis=0))


def _drifts(points: Pixels, times: Array) -> bool:
    """In most seconds, something leaves one point and covers another. A fade goes one way only."""
    _, ticks = np.unique((times - times[0]) // 1, return_index=True)
    changes = np.diff(points[ticks].astype(np.int16), axis=0)
    shifts = (changes > MOVING_GREYS).any(axis=1) & (changes < -MOVING_GREYS).any(axis=1)
    return bool(np.count_nonzero(shifts) > len(changes) / 2)


def sharpness(grey: Pixels) -> tuple[float, float]:
    """Fine detail across and down, relative to contrast, so that dimming leaves it the same."""
    contrast = cv2.meanStdDev(grey)[1].item() + 1
    across, down = (
        cv2.norm(cv2.Sobel(grey, cv2.CV_16S, *order, ksize=1)) / grey.size**0.5 / contrast
        for order in ((2, 0), (0, 2))
    )
    return across, down


def are_blurred(sharp: Array, times: Array) -> Array:
    """From [N, 2] sharpness. A frame is held against the softer of the stretches before and after
    it, so that a soft shot among sharp ones is not lost. Motion blurs in one direction only."""
    blurred = np.zeros(len(times), bool)
    if not len(times):
        return blurred
    for second in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times // 1)) + 1):
        starts = np.array([times[second[-1]] - USUAL_SECONDS, times[second[0]]])
        starts = starts.clip(max=times[-1] - USUAL_SECONDS).clip(min=times[0])
        firsts, stops = (
            times.searchsorted(starts),
            times.searchsorted(starts + USUAL_SECONDS + 1e-6),
        )
        medians = [np.median(sharp[a:b], axis=0) for a, b in zip(firsts, stops, strict=True)]
        blurred[second] = (sharp[second] < BLURRED_SHARE * np.min(medians, axis=0)).any(axis=1)
    return blurred


class Repeats:
    """Takes a clip's frames in order. A slow change adds up, until a frame is new again."""

    def __init__(self) -> None:
        self.latest_new: Array | None = None

    def is_repeat(self, grey: Pixels) -> bool:
        small = cv2.resize(grey, (REPEAT_SIDE, REPEAT_SIDE), interpolation=cv2.INTER_AREA)
        latest = self.latest_new
        if latest is not None and cv2.norm(small, latest, cv2.NORM_INF) <= REPEAT_GREYS:
            return True
        self.latest_new = small
        return False
