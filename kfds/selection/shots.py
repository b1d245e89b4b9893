"""Where shots begin, by PySceneDetect's detectors.

The answer for a frame depends only on those within REACH of it. So a range of a video has the
same cuts as the whole, and frames wait only briefly for their answer.
"""

from fractions import Fraction

import cv2
from scenedetect import AdaptiveDetector, FrameTimecode, ThresholdDetector

from kfds.common.arrays import Pixels

SIDE = 64  # of the colour thumbnails
REACH = 8  # frames; a flash is shorter
ANY_RATE = Fraction(25)  # the detectors only count frames here
# Standard deviations of a picture, of 255.
FADED, FADED_IN = 3, 6
FLASH_JUMP, FLASH_RETURN, SAME_SCENE = 15, 0.4, 0.7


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
        # It looks for darkness. Given the contrast, it finds a fade through any colour.
        if self.fades.process_frame(timecode, _contrast(rgb)):
            self.found_fades.add(index)

    def begins_shot(self, index: int) -> bool:
        """Once the REACH frames after it have been added, or the video has ended."""
        if index not in self.found_cuts and index not in self.found_fades:
            return False
        before, after = self._frames(index - 1, -1), self._frames(index, 1)
        if not before or _is_flash(before, after):
            return False
        first, last = _contrast(after[0]).mean(), _contrast(after[-1]).mean()
        if index in self.found_fades:  # or a dim scene only wavers around the threshold
            return bool(max(first, last) > FADED_IN)
        # Hue is noise in a faded picture, and the fade has its own cut.
        return bool(max(first, _contrast(before[0]).mean()) > FADED_IN)

    def _frames(self, start: int, step: int) -> list[Pixels]:
        indices = range(start, start + step * (REACH + 1), step)
        return [self.recent[index] for index in indices if index in self.recent]


def _contrast(rgb: Pixels) -> Pixels:
    """Each channel's standard deviation, as a picture of one pixel."""
    return cv2.convertScaleAbs(cv2.meanStdDev(rgb)[1]).reshape(1, 1, 3)  # type: ignore[return-value]


def _is_flash(before: list[Pixels], after: list[Pixels]) -> bool:
    """Whether the picture soon comes back from the jump. Both lists run away from it."""
    jump = _distance(before[0], after[0])
    pairs = [(before[0], frame) for frame in after[1:]] + [(after[0], f) for f in before[1:]]
    # Faded pictures are all close to each other, so their contrast bounds the distance too.
    return jump > FLASH_JUMP and any(
        _distance(near, far) < min(FLASH_RETURN * jump, SAME_SCENE * _contrast(near).mean())
        for near, far in pairs
    )


def _distance(first: Pixels, second: Pixels) -> float:
    return float(cv2.norm(first, second, cv2.NORM_L1) / first.size)
