"""Decoded frames to upright pictures: thumbnails, RGB, YUV and JPEG."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import cv2
import numpy as np
import simplejpeg
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from kfds.common.arrays import Pixels
from kfds.common.region import Region
from kfds.errors import VideoError
from kfds.video import hdr
from kfds.video.corrections import Orientation
from kfds.video.filters import Filters, filtered
from kfds.video.moments import Frame
from kfds.video.planes import HALVED, PLAIN_420, SHRUNK_SIDE, is_small, plane_of, shrink
from kfds.video.reader import Video

BT601_MATRICES = (2, 5, 6)  # unspecified, BT.470BG, SMPTE 170M: what JPEG's YCbCr uses
BT709, SMPTE_170M = 1, 6
SCALER_MATRIX = {BT709: int(Colorspace.ITU709), SMPTE_170M: int(Colorspace.ITU601)}
MAX_JPEG_SIDE = 65500

# Limited range to full range, as saturating a·x + b: over twice as fast as a lookup table.
LUMA = np.array([[255 / 219, -16 * 255 / 219]])
CHROMA = np.array([[255 / 224, 128 - 128 * 255 / 224]])

# Plain integers: these are passed for every frame, and enums are slow to unpack.
FULL_RANGE, LIMITED_RANGE = int(ColorRange.JPEG), int(ColorRange.MPEG)
SCALING = int(Interpolation.AREA)
BICUBIC = int(Interpolation.BICUBIC)
FINE = int(Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP)

Made = TypeVar("Made")


def capped(width: int, height: int, cap: int | None) -> tuple[int, int]:
    """The size with the shorter side at most `cap`."""
    scale = min(1, cap / min(width, height)) if cap else 1
    return max(1, round(width * scale)), max(1, round(height * scale))


def to_yuv(rgb: Pixels, matrix: int = SMPTE_170M) -> Frame:
    """Limited-range yuv420p."""
    return Frame.from_ndarray(rgb, format="rgb24").reformat(
        format="yuv420p",
        dst_colorspace=SCALER_MATRIX[matrix],
        dst_color_range=LIMITED_RANGE,
        threads=1,
    )


class FrameConverter:
    """Makes pictures of one video. Its first frame fixes their size and orientation."""

    def __init__(
        self,
        first: Frame,
        video: Video | None = None,
        cap: int | None = None,
        even: bool = False,
        region: Region | None = None,
    ) -> None:
        self.transposed, self.flip_x, self.flip_y = Orientation.of(first)
        self.turned = self.transposed or self.flip_x or self.flip_y
        aspect = video.pixel_aspect if video else 1
        self.shown = self._swap(max(1, round(first.width * aspect)), first.height)
        if video:
            video.check_size(*self.shown)
        self.pixels = self.shown[0] * self.shown[1]  # of the whole picture
        self.cropping: Filters = ()
        if region:
            self.cropping, self.shown = self._cropping(region), (region.width, region.height)
            first = filtered(first, self.cropping)
        self.width, self.height = capped(*self.shown, cap)
        if even:
            self.width, self.height = max(2, self.width // 2 * 2), max(2, self.height // 2 * 2)
        if max(self.width, self.height) > MAX_JPEG_SIDE:
            raise VideoError(f"a side is over {MAX_JPEG_SIDE} pixels; lower --size")
        bits = video.bits_per_frame if video else None
        kept = self.shown[0] * self.shown[1] / self.pixels
        self.source_bits_per_pixel = bits and bits * kept / (self.width * self.height)  # as stored
        large = min(first.width, first.height) >= 2 * SHRUNK_SIDE and first.format.name in HALVED
        self.shrinks = large and is_small(min(self.width, self.height))
        # After halving, little is left to scale, and averaging areas again would only blur.
        last_step = self.shrinks and min(self.width, self.height) > SHRUNK_SIDE // 2
        self.scaling = BICUBIC if last_step and not hdr.is_hdr(first) else SCALING
        # `yuv` keeps the source's matrix, since changing it would cost a detour through RGB.
        self.matrix = BT709 if first.colorspace == BT709 and not hdr.is_hdr(first) else SMPTE_170M
        self.scalers: dict[object, VideoReformatter] = defaultdict(VideoReformatter)
        self.latest: dict[object, tuple[Frame, Any]] = {}

    def compact(self, frame: Frame) -> Frame:
        """The smallest form of `frame` that will do. `rgb`, `yuv` and `jpeg` must be given this."""
        frame = self._cropped(frame) if self.cropping else frame
        return self.halved(frame) if self.shrinks else frame

    def halved(self, frame: Frame) -> Frame:
        """As a video may give it to a caller that makes only small pictures."""
        return frame if hdr.is_hdr(frame) else self._shrunk(frame)

    def thumbnail(self, frame: Frame, size: int, color: bool, square: bool) -> Pixels:
        """Upright and full range, the same whatever the stored size. HDR is not tone-mapped."""
        width, height = (size, size) if square else capped(*self.shown, size)
        frame = self._cropped(frame) if self.cropping else frame
        if is_small(size):
            frame = self._shrunk(frame)
        scaled = self._scale(frame, width, height, "rgb24" if color else "gray", SCALING)
        return self._upright(plane_of(scaled.planes[0], channels=3 if color else 1))

    def rgb(self, frame: Frame) -> Pixels:
        """uint8 [height, width, 3]."""
        if hdr.is_hdr(frame):
            scaled = hdr.to_sdr(
                self._scale(frame, self.width, self.height, "yuv444p16le", self.scaling | FINE)
            )
        else:
            scaled = self._scale(frame, self.width, self.height, "rgb24", self.scaling | FINE)
        return self._upright(plane_of(scaled.planes[0], channels=3))

    def yuv(self, frame: Frame) -> Frame:
        """Upright, limited-range yuv420p in `matrix`; the frame itself if it is that already."""
        return self._once("yuv", frame, self._yuv)

    def jpeg(self, frame: Frame, quality: int) -> bytes:
        return self._once(("jpeg", quality), frame, lambda frame: self._jpeg(frame, quality))

    def _once(self, kind: object, frame: Frame, make: Callable[[Frame], Made]) -> Made:
        """Overlapping pieces ask for the same frame, one straight after the other."""
        if kind not in self.latest or self.latest[kind][0] is not frame:
            self.latest[kind] = frame, make(frame)
        made: Made = self.latest[kind][1]
        return made

    def _yuv(self, frame: Frame) -> Frame:
        if hdr.is_hdr(frame):
            return to_yuv(self.rgb(frame), self.matrix)
        size = self._swap(self.width, self.height)
        matrix = self.matrix
        is_ready = (frame.width, frame.height) == size and frame.format.name == "yuv420p"
        same_matrix = frame.colorspace in (BT601_MATRICES if matrix == SMPTE_170M else (matrix,))
        if not (is_ready and same_matrix and frame.color_range != FULL_RANGE):
            frame = self.scalers["yuv"].reformat(
                frame,
                *size,
                "yuv420p",
                None,
                SCALER_MATRIX[matrix],
                self.scaling,
                None,
                LIMITED_RANGE,
                threads=1,
            )
        if not self.turned:
            return frame
        upright = Frame(self.width, self.height, "yuv420p")
        for source, target in zip(frame.planes, upright.planes, strict=True):
            plane_of(target)[:] = self._upright(plane_of(source))
        return upright

    def _jpeg(self, frame: Frame, quality: int) -> bytes:
        if (
            self.turned
            or (frame.width, frame.height) != (self.width, self.height)
            or (self.width | self.height) % 2
            or frame.format.name not in PLAIN_420
            or frame.colorspace not in BT601_MATRICES
            or hdr.is_hdr(frame)
        ):
            return bytes(simplejpeg.encode_jpeg(self.rgb(frame), quality, colorsubsampling="420"))
        y, u, v = map(plane_of, frame.planes)
        if frame.color_range != FULL_RANGE and frame.format.name != "yuvj420p":
            # Video is limited range and JPEG is full range.
            y, u, v = cv2.transform(y, LUMA), cv2.transform(u, CHROMA), cv2.transform(v, CHROMA)
        return bytes(simplejpeg.encode_jpeg_yuv_planes(y, u, v, quality))

    def _swap(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transposed else (width, height)

    def _scale(self, frame: Frame, width: int, height: int, format: str, scaling: int) -> Frame:
        width, height = self._swap(width, height)
        return self.scalers[width, height, format, scaling].reformat(
            frame, width, height, format, None, None, scaling, None, FULL_RANGE, threads=1
        )

    def _upright(self, image: Pixels) -> Pixels:
        if self.turned:
            image = image.swapaxes(0, 1) if self.transposed else image
            image = image[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return np.ascontiguousarray(image)

    def _cropping(self, region: Region) -> Filters:
        """In shares of the decoded frame, which is not upright, and may change its size."""
        (x, y, width, height), (whole_width, whole_height) = region, self.shown
        if x + width > whole_width or y + height > whole_height:
            raise VideoError(
                f"the crop {region} is outside its {whole_width}×{whole_height} pixels"
            )
        x = whole_width - x - width if self.flip_x else x
        y = whole_height - y - height if self.flip_y else y
        across, down = self._swap(whole_width, whole_height)
        corner, sides = self._swap(x, y), self._swap(width, height)
        shares = (f"ceil(iw*{a}/{across}):ceil(ih*{b}/{down})" for a, b in (sides, corner))
        return (("crop", ":".join([*shares, "exact=1"])),)

    def _cropped(self, frame: Frame) -> Frame:
        return self._once("cropped", frame, lambda frame: filtered(frame, self.cropping))

    def _shrunk(self, frame: Frame) -> Frame:
        return frame if frame.height < 2 * SHRUNK_SIDE else self._once("shrunk", frame, shrink)
