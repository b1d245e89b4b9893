"""What an H.264 or HEVC packet is to other frames, by the header of its first slice."""

from typing import NamedTuple

H264_SLICES = (1, 5)
H264_IDR = 5
H264_PARAMETERS, HEVC_PARAMETERS = (7, 8), (32, 33, 34)
HEVC_SLICES = range(22)
HEVC_ENTRIES = range(19, 22)
HEVC_SPLICES = range(16, 19)


class Slice(NamedTuple):
    entry: bool  # decoding may start here
    referred_to: bool  # by frames of its own layer; those of a higher one always may
    layer: int = 0


def first_slice(
    packet: bytes | memoryview, hevc: bool = False, header: bytes = b""
) -> Slice | None:
    """None unless the packet is a plain picture, in units with 4-byte lengths.

    Parameter sets that the codec's `header` lacks are not plain: later packets would need them.
    """
    position = 0
    size = len(packet)
    found = None
    while position + 5 < size:
        head = packet[position + 4]
        end = position + 4 + int.from_bytes(packet[position : position + 4])
        kind = head >> 1 if hevc else head & 31
        if kind in (HEVC_PARAMETERS if hevc else H264_PARAMETERS):
            if bytes(packet[position + 4 : end]).rstrip(b"\0") not in header:
                return None
        elif found is None and not hevc and kind in H264_SLICES:
            # Only an IDR frame is an entry: after another I-frame, earlier ones may be needed.
            found = Slice(kind == H264_IDR, head & 0x60 > 0)
        elif found is None and hevc and kind in HEVC_SLICES:
            if kind in HEVC_SPLICES:  # the decoder drops some of the frames that follow
                return None
            found = Slice(
                kind in HEVC_ENTRIES, kind > 15 or kind % 2 == 1, packet[position + 5] & 7
            )
        position = end
    return found if size - 5 <= position <= size else None
