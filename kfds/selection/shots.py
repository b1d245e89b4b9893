"""Where shots begin, by PySceneDetect's detectors.

The answer for a frame depends only on those within REACH of it. So a range of a video has the
same cuts as the whole, and frames wait only briefly for their answer.
"""

from fractions import Fraction
from itertools import pairwise

import cv2
import numpy as np
from scenedetect import AdaptiveDetector, FrameTimecode, ThresholdDetector

from kfds.common.arrays import Pixels

SIDE = 64  # of the colour thumbnails
REACH = 8  # frames; a flash is shorter
ANY_RATE = Fraction(25)  # the detectors only count frames here
FADED, FADE_RISE = 3, 2  # in `_strength`
FLASH_JUMP, FLASH_RETURN = 15, 0.4  # greys; and the share of that within which it comes back
RIVAL_SHARE = 0.4


class ShotFinder:
    def __init__(self) -> None:
        # With no least length, since they would join a short shot to the next.
        self.cuts = AdaptiveDetector(min_scene_len=0)
        self.fades = ThresholdDetector(FADED, min_scene_len=0, fade_bias=1)
        self.found_cuts: set[int] = set()
        self.found_fades: set[int] = set()
        self.recent: dict[int, Pixels] = {}

    def add(self, index: int, rgb: Pixels) -> None:
        self.recent[index] = rgb
        self.recent.pop(index - 2 * REACH - 2, None)
        timecode, bgr = FrameTimecode(index, ANY_RATE), cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        self.found_cuts.update(cut.frame_num for cut in self.cuts.process_frame(timecode, bgr))
        # It looks for darkness. Given the strength, it finds a fade through any colour.
        if self.fades.process_frame(timecode, np.array(_strength(rgb))):
            self.found_fades.add(index)

    def begins_shot(self, index: int) -> bool:
        """Once the REACH frames after it have been added, or the video has ended."""
        if index not in self.found_cuts and index not in self.found_fades:
            return False
        before, after = self._frames(index - 1, -1), self._frames(index, 1)
        if not before or _is_flash(before, after):
            return False
        if index in self.found_fades:  # or a dim scene only wavers around the threshold
            return max(map(_strength, after)) - min(map(_strength, before)) > FADE_RISE
        # Hue is noise in a faded picture, and the fade has its own cut.
        is_faded = max(_strength(before[0]), _strength(after[0])) < 2 * FADED
        return not (is_faded or _is_stutter(before, after))

    def _frames(self, start: int, step: int) -> list[Pixels]:
        indices = range(start, start + step * (REACH + 1), step)
        return [self.recent[index] for index in indices if index in self.recent]


def _strength(rgb: Pixels) -> float:
    """Its contrast; but in the dark a share of its brightness, which a logo hardly raises."""
    means, deviations = cv2.meanStdDev(rgb)
    return float(min(deviations.sum(), means.sum() / 4) / 3)


def _is_flash(before: list[Pixels], after: list[Pixels]) -> bool:
    """Whether the picture soon comes back from the jump. Both lists run away from it."""
    jump = _distance(before[0], after[0])
    pairs = [(before[0], frame) for frame in after[1:]] + [(after[0], f) for f in before[1:]]
    # Faded pictures are all close to each other, so they prove nothing.
    return jump > FLASH_JUMP and any(
        _distance(near, far) < FLASH_RETURN * jump and _strength(near) > 3 * FADED
        for near, far in pairs
    )


def _is_stutter(before: list[Pixels], after: list[Pixels]) -> bool:
    """Where each frame shows several times, every new one is a jump like those around it."""
    jump = _distance(before[0], after[0])
    steps = (_distance(*pair) for frames in (before, after) for pair in pairwise(frames))
    return sum(step > RIVAL_SHARE * jump for step in steps) > 1


def _distance(first: Pixels, second: Pixels) -> float:
    return float(cv2.norm(first, second, cv2.NORM_L1) / first.size)
