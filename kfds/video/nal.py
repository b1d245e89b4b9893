"""What an H.264 or HEVC packet is to other frames, by the header of its first slice."""

from typing import NamedTuple

H264_SLICES, H264_IDR = (1, 5), 5
HEVC_SLICES, HEVC_ENTRIES, HEVC_SPLICES = range(22), range(19, 22), range(16, 19)


class Slice(NamedTuple):
    entry: bool  # decoding may start here
    referred_to: bool  # by frames of its own layer; those of a higher one always may
    layer: int = 0


def first_slice(packet: bytes | memoryview, hevc: bool = False) -> Slice | None:
    """None if the packet has no plain picture, or is not a row of units with 4-byte lengths."""
    position, size, found = 0, len(packet), None
    while position + 5 < size:
        head = packet[position + 4]
        if found is None and not hevc and head & 31 in H264_SLICES:
            # Not other I-frames: what follows those may need earlier frames.
            found = Slice(head & 31 == H264_IDR, head & 0x60 > 0)
        elif found is None and hevc and (kind := head >> 1) in HEVC_SLICES:
            if kind in HEVC_SPLICES:  # the decoder drops some of the frames that follow
                return None
            found = Slice(
                kind in HEVC_ENTRIES, kind > 15 or kind % 2 == 1, packet[position + 5] & 7
            )
        position += 4 + int.from_bytes(packet[position : position + 4])
    return found if size - 5 <= position <= size else None
