"""--snap: frames move to the codec's key frames, which decode without any other."""

import numpy as np

from kfds.common.arrays import Array


def snapped(frames: Array, key_frames: Array, num_frames: int) -> Array:
    """Each moves to the nearest key frame in its part, which ends halfway to its neighbours."""
    edges = np.r_[0, (frames[:-1] + frames[1:]) // 2 + 1, num_frames]
    padded = np.r_[-np.inf, key_frames, np.inf]
    following = np.searchsorted(padded, frames)
    before, after = padded[following - 1], padded[following]
    back = np.where(before >= edges[:-1], frames - before, np.inf)
    forth = np.where(after < edges[1:], after - frames, np.inf)
    steps = np.where(back <= forth, -back, forth)
    return np.asarray(frames + np.where(np.isfinite(steps), steps, 0).astype(int))
