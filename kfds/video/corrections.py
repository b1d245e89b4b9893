"""What a player does to a decoded picture, and FFmpeg's scaler does not."""

from collections.abc import Iterable
from itertools import islice

import av
import numpy as np

from kfds.errors import VideoError
from kfds.video.filters import Filters, filtered

# The matrices that the scaler knows. Another is taken for its nearest, as the ffmpeg command does.
KNOWN_MATRICES = frozenset((0, 1, 2, 4, 5, 6, 7, 9))
BT2020_CONSTANT, BT2020, UNSPECIFIED = 10, 9, 2

# Flagged as interlaced, each field would be scaled by itself, and stripes would survive.
AS_ONE_PICTURE = (("setfield", "prog"),)
OVER_BLACK = (("format", "gbrap"), ("premultiply", "inplace=1"))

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
