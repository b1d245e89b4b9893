"""What a player does to a decoded picture, and FFmpeg's scaler does not."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import av
import numpy as np

from kfds.errors import VideoError
from kfds.video.filters import Filters, filtered

# The matrices that the scaler knows. Another is taken for its nearest, as the ffmpeg command does.
KNOWN_MATRICES = frozenset((0, 1, 2, 4, 5, 6, 7, 9))
BT2020_CONSTANT = 10
BT2020 = 9
UNSPECIFIED = 2

# Flagged as interlaced, each field would be scaled by itself, and stripes would survive.
AS_ONE_PICTURE = (("setfield", "prog"),)
OVER_BLACK = (("format", "gbrap"), ("premultiply", "inplace=1"))

TURNING = (("transpose", "cclock_flip"), ("hflip", ""), ("vflip", ""))
FORGET_ORIENTATION = ("sidedata", "mode=delete:type=DISPLAYMATRIX")
TIFF_WIDTH = 256  # the tag's number
FAINT_FRAMES = 300
FAINT_SPREAD = 16 << 8  # sixteen of the 256 levels that are stored


class Corrector:
    """Crops, lays transparent pictures over black, and mends tags that mislead the scaler."""

    def __init__(self, cropping: tuple[int, ...], alpha_may_be_padding: bool) -> None:
        self.cropping: Filters = ()
        if cropping:
            left, right, top, bottom = cropping
            size = f"iw-{left + right}:ih-{top + bottom}"
            self.cropping = (("crop", f"{size}:{left}:{top}:exact=1"),)
        self.alpha_may_be_padding = alpha_may_be_padding
        self.transparent: dict[str, bool] = {}  # by pixel format

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.colorspace not in KNOWN_MATRICES:
            frame.colorspace = BT2020 if frame.colorspace == BT2020_CONSTANT else UNSPECIFIED
        format = frame.format
        transparent = self.transparent.get(format.name)
        if transparent is None:
            transparent = format.has_palette or any(part.is_alpha for part in format.components)
            self.transparent[format.name] = transparent
        if transparent and self.alpha_may_be_padding:
            transparent = bool(frame.to_ndarray(format="rgba", threads=1)[..., 3].any())
        if not (transparent or self.cropping or frame.interlaced_frame):
            return frame
        return filtered(frame, AS_ONE_PICTURE + self.cropping + (OVER_BLACK if transparent else ()))


class Orientation(NamedTuple):
    """What makes a frame upright, in this order."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """`frame.rotation` cannot tell a mirror from half a turn."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # The point (x, y) is shown at (a·x + c·y, b·x + d·y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)


def upright(image: av.VideoFrame) -> av.VideoFrame:
    """For stills, of which each has an orientation of its own."""
    steps = zip(Orientation.of(image), TURNING, strict=True)
    turning = tuple(step for is_needed, step in steps if is_needed)
    return filtered(image, (*turning, FORGET_ORIENTATION)) if turning else image


def refuse_tiff_stack(tiff: bytes) -> None:
    """FFmpeg would give its first page alone. A second page of another width is only a preview."""
    order = "<" if tiff.startswith(b"II") else ">"

    def page_after(link: int) -> tuple[bytes | None, int]:
        """The width of the page that a link points to, and the place of that page's own link."""
        (start,) = struct.unpack_from(f"{order}I", tiff, link)
        (count,) = struct.unpack_from(f"{order}H", tiff, start)
        end = start + 2 + 12 * count
        tags = struct.iter_unpack(f"{order}H10s", tiff[start + 2 : end] if start else b"")
        return dict(tags).get(TIFF_WIDTH), end

    with suppress(struct.error):  # the decoder reports damage
        width, link = page_after(4)
        if width and width == page_after(link)[0]:
            raise VideoError("it holds a TIFF of several pages; save each as a numbered image")


def may_hold_measurements(format: av.VideoFormat | None) -> bool:
    """Depth and thermal cameras use a sliver of a deep format's range."""
    bits = [component.bits for component in format.components] if format else [0]
    return bits[0] > (8 if len(bits) == 1 else 15)


def refuse_faint(frames: Iterable[av.VideoFrame]) -> None:
    """Raise if the first pictures vary, but by too little to be seen in 8 bits."""
    low, high = 1 << 16, 0
    for frame in islice(frames, FAINT_FRAMES):
        values = frame.to_ndarray(format="gray16le", threads=1)
        # The ends of the range mark pixels that have no measurement.
        values = values[(values > 0) & (values < np.iinfo(np.uint16).max)]
        if len(values):
            low, high = min(low, int(values.min())), max(high, int(values.max()))
        if high - low >= FAINT_SPREAD:
            return
    if low < high:
        raise VideoError(
            f"its values, from {low} to {high} of 65535, would be blank in 8 bits; stretch them "
            "to the full range first"
        )
