"""A part of a video's picture."""

import re
from typing import NamedTuple

AUTO = "auto"  # in place of a region: whatever lies inside black bars
CROP_FORMS = "auto, or X,Y,W,H in pixels"


class Region(NamedTuple):
    """In pixels of the upright picture, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "Region":
        """Raises ValueError. It does not take FFmpeg's W:H:X:Y, whose order is another."""
        numbers = re.split(r"\s*[,;]\s*|\s+", text.strip("[]() "))
        if len(numbers) != 4 or not all(re.fullmatch(r"[0-9]{1,6}(\.0+)?", n) for n in numbers):
            raise ValueError(text)
        region = cls(*(int(float(number)) for number in numbers))
        if min(region.width, region.height) < 2:
            raise ValueError(text)
        return region


def plain_crop(text: str) -> str:
    """The one spelling of a --crop. Raises ValueError."""
    return AUTO if text.strip().lower() == AUTO else str(Region.parse(text))
