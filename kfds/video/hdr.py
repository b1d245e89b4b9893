"""HDR frames to ordinary RGB."""

import av
from av.video.reformatter import ColorTrc

from kfds.video.filters import filtered

HDR_TRANSFERS = (int(ColorTrc.SMPTE2084), int(ColorTrc.ARIB_STD_B67))
TONE_MAPPING = (
    ("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual"),
    ("format", "rgb24"),
)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in HDR_TRANSFERS


def to_sdr(frame: av.VideoFrame) -> av.VideoFrame:
    """Tone-map to BT.709 rgb24, at the same size."""
    return filtered(frame, TONE_MAPPING)
