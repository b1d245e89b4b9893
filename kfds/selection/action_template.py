"""Keyframes by the change inside a tracked action region.

Savran Kızıltepe, Gan and Escobar, section 3.1. docs/methods.md lists what the paper leaves open.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from kfds.common.arrays import Array, Pixels, centres
from kfds.errors import check_positive, check_whole
from kfds.selection.method import (
    BuiltIn,
    ClipFrames,
    Describer,
    Selection,
    View,
    filled,
    frame_by_frame,
)

WINDOW = 7


@dataclass(frozen=True)
class ActionTemplate(BuiltIn):
    summary = "frames where a tracked action region changes moderately (SSIM bands)"
    score_name = "the action region's SSIM with the frame before"

    size: int = 240
    low: float = 0.65
    high: float = 0.90
    alternative_high: float = 0.95

    def __post_init__(self) -> None:
        check_whole("--param size", self.size, 32, 2160)
        check_positive("--param alternative_high", self.alternative_high, 1)
        check_positive("--param high", self.high, self.alternative_high)
        check_positive("--param low", self.low, self.high)

    def view(self) -> View:
        return View(self.size, color=True, square=False)

    def describer(self) -> Describer:
        return frame_by_frame(Tracker())

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        similarity = self.scores(clip, [])
        above = similarity > self.low
        listed = np.flatnonzero(above & (similarity < self.high))
        note = "primary list"
        if len(listed) < count:
            listed = np.flatnonzero(above & (similarity < self.alternative_high))
            note = "alternative list"
        if len(listed) > count:
            listed = listed[centres(len(listed), count)]
        return filled(listed.tolist(), count, len(clip), note)

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        return clip.descriptors[:, 0]


class Tracker:
    """Frame -> (SSIM of its action region with the previous frame's, the region's top, left)."""

    def __init__(self) -> None:
        self.first: Pixels | None = None
        self.matcher: Matcher | None = None

    def __call__(self, frame: Pixels) -> Array:
        if self.first is None:
            self.first = frame.copy()
            return np.full(3, np.nan)
        if self.matcher is None:
            self.matcher = Matcher(choose_template(self.first, frame), frame.shape)
            self.previous = Region(self.matcher.find(self.first)[0])
        found, top, left = self.matcher.find(frame)
        region = Region(found)
        similarity = region.ssim(self.previous)
        self.previous = region
        return np.array([similarity, top, left])


def choose_template(first: Pixels, second: Pixels) -> Pixels:
    """The window of `first` that differs most from `second`; the centre on a tie."""
    height, width = first.shape[:2]
    rows = slice(height // 8, height - height // 8)
    margin = width // 8
    inner = width - 2 * margin
    span = max(1, inner // 2)
    lefts = (margin + (inner - span) // 2, margin, margin + inner - span)
    windows = [(rows, slice(left, left + span)) for left in lefts]
    return first[max(windows, key=lambda w: cv2.norm(first[w], second[w], cv2.NORM_L2SQR))]


class Matcher:
    """OpenCV's TM_CCOEFF over a colour frame, with the template's spectrum computed once."""

    def __init__(self, template: Pixels, frame_shape: tuple[int, ...]) -> None:
        self.height, self.width = template.shape[:2]
        self.padded = np.zeros([cv2.getOptimalDFTSize(n) for n in frame_shape[:2]], np.float32)
        centred = template - template.mean(axis=(0, 1))
        self.spectra = [self._spectrum(centred[:, :, channel]) for channel in range(3)]

    def _spectrum(self, plane: Array) -> Array:
        self.padded[: plane.shape[0], : plane.shape[1]] = plane
        return cv2.dft(self.padded)

    def find(self, frame: Pixels) -> tuple[Pixels, int, int]:
        """The best-matching region, its top and its left."""
        rows, columns = frame.shape[0] - self.height + 1, frame.shape[1] - self.width + 1
        product = np.zeros_like(self.padded)
        for plane, spectrum in zip(cv2.split(frame), self.spectra, strict=True):
            product += cv2.mulSpectrums(self._spectrum(plane), spectrum, 0, conjB=True)
        scores = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT, nonzeroRows=rows)
        top, left = divmod(int(scores[:rows, :columns].argmax()), columns)
        return frame[top : top + self.height, left : left + self.width], top, left


class Region:
    """A grey region with its local moments, which serve two comparisons."""

    def __init__(self, rgb: Pixels) -> None:
        self.grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        self.mean = _local_mean(self.grey)
        self.mean_squared = self.mean * self.mean
        self.variance = _local_mean(self.grey * self.grey) - self.mean_squared

    def ssim(self, other: "Region") -> float:
        """scikit-image's structural_similarity with its defaults and data_range=255."""
        if min(self.grey.shape) < WINDOW:
            return np.nan
        # c2 absorbs the factor that makes the variances sample variances.
        c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2 * (WINDOW**2 - 1) / WINDOW**2
        means = self.mean * other.mean
        covariance = _local_mean(self.grey * other.grey) - means
        similarity = ((2 * means + c1) * (2 * covariance + c2)) / (
            (self.mean_squared + other.mean_squared + c1) * (self.variance + other.variance + c2)
        )
        edge = WINDOW // 2
        return float(similarity[edge:-edge, edge:-edge].mean(dtype=np.float64))


def _local_mean(image: Array) -> Array:
    return cv2.blur(image, (WINDOW, WINDOW))
