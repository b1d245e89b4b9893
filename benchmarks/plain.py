"""The papers' methods written plainly. The tests compare picks with them, the benchmark times."""

from itertools import pairwise

import cv2
import numpy as np
from skimage.metrics import structural_similarity

DISTANCES = {
    "norm_rows": lambda d: max(np.sqrt((row**2).sum()) for row in d),
    "norm_cols": lambda d: max(np.sqrt((column**2).sum()) for column in d.T),
    "euclidean": lambda d: np.sqrt((d**2).sum()),
    "eigen_max": lambda d: np.abs(np.linalg.eigvals(d @ d.T)).max(),
    "eigen_sum": lambda d: np.linalg.eigvals(d @ d.T).real.sum(),
}


def distance(name, first, second):
    return DISTANCES[name](first.astype(float) - second)


def threshold_rule(name, frames, threshold):
    kept = [0]
    for index in range(1, len(frames)):
        if distance(name, frames[index], frames[kept[-1]]) > threshold:
            kept.append(index)
    return kept


def action_similarities(frames):
    """The SSIM of each RGB frame's action region with the frame before's; NaN for the first."""
    height, width = frames[0].shape[:2]
    top, left = height // 8, width // 8
    inner = width - 2 * left
    span = inner // 2

    def window(frame, start):
        return frame[top : height - top, start : start + span]

    def error(start):
        return np.mean((window(frames[0], start).astype(float) - window(frames[1], start)) ** 2)

    start = max((left + (inner - span) // 2, left, left + inner - span), key=error)
    template = window(frames[0], start)
    regions = []
    for frame in frames:
        x, y = cv2.minMaxLoc(cv2.matchTemplate(frame, template, cv2.TM_CCOEFF))[3]
        region = frame[y : y + template.shape[0], x : x + span]
        regions.append(cv2.cvtColor(region, cv2.COLOR_RGB2GRAY))
    pairs = pairwise(regions)
    return [np.nan, *(structural_similarity(a, b, data_range=255) for a, b in pairs)]


def action_template(frames, count):
    """Up to `count` frames; kfds fills what is missing."""
    similarities = action_similarities(frames)
    listed = [index for index, s in enumerate(similarities) if 0.65 < s < 0.90]
    if len(listed) < count:
        listed = [index for index, s in enumerate(similarities) if 0.65 < s < 0.95]
    if len(listed) <= count:
        return listed
    return [listed[int((part + 0.5) * len(listed) / count)] for part in range(count)]
