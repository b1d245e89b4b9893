"""A frame's planes as arrays, and halving them."""

import cv2
import numpy as np
from av import VideoFrame as Frame
from av.video.plane import VideoPlane

from kfds.common.arrays import Array

PLAIN_420 = ("yuv420p", "yuvj420p")
HALVED = (*PLAIN_420, "yuv420p10le", "yuv422p", "yuvj422p", "yuv422p10le", "yuv444p")

# Large frames are halved down to a shorter side of at least this. Halving is many times cheaper
# than scaling, and a small frame is cheap to hold until the keyframes are known.
SHRUNK_SIDE = 256


def is_small(side: int | None) -> bool:
    """Whether pictures with this cap on their shorter side are made from halved frames."""
    return side is not None and side <= SHRUNK_SIDE


def size_in_memory(frame: Frame) -> int:
    # With the decoder's padding, and what a frame costs however small it is.
    return (frame.width + 64) * frame.height * frame.format.padded_bits_per_pixel // 8 + 4096


def shrink(frame: Frame) -> Frame:
    name = frame.format.name
    dtype = np.uint16 if name.endswith("le") else np.uint8
    while name in HALVED and min(frame.width, frame.height) >= 2 * SHRUNK_SIDE:
        half = Frame((frame.width + 1) // 2, (frame.height + 1) // 2, name)
        half.colorspace, half.color_range = frame.colorspace, frame.color_range
        for source, target in zip(frame.planes, half.planes, strict=True):
            pixels, halved = plane_of(source, dtype), plane_of(target, dtype)
            if (frame.width | frame.height) % 2:  # averages nearly the same four pixels, but slower
                cv2.resize(pixels, halved.shape[::-1], halved, 0, 0, cv2.INTER_LINEAR)
                continue
            # A colour plane may still be odd. Its last row or column then stands for itself.
            rows, columns = source.height // 2, source.width // 2
            even = pixels[: 2 * rows, : 2 * columns]
            cv2.resize(even, (columns, rows), halved[:rows, :columns], 0, 0, cv2.INTER_AREA)
            if halved.shape != (rows, columns):
                halved[rows:, :columns] = pixels[-1, : 2 * columns : 2]
                halved[:, columns:] = pixels[::2, -1:]
        frame = half
    return frame


def plane_of(plane: VideoPlane, dtype: type[np.generic] = np.uint8, channels: int = 1) -> Array:
    """A view of a plane without its row padding."""
    height, width, stride = plane.height, plane.width, plane.line_size
    item_bytes = 1 if dtype is np.uint8 else 2
    shape, strides = (height, width, channels), (stride, item_bytes * channels, item_bytes)
    offset = max(0, -stride) * (height - 1)  # uncompressed AVI is stored bottom up
    rank = 2 if channels == 1 else 3
    return np.ndarray(shape[:rank], dtype, memoryview(plane), offset, strides[:rank])
