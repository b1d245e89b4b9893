"""A folder of numbered images, read as a video."""

import io
import math
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import av
import numpy as np

from kfds.common.arrays import centres
from kfds.disk import footage, locations
from kfds.options.building import ASSUMED_FPS
from kfds.video.container import new_decoder, size_of
from kfds.video.corrections import (
    FAINT_FRAMES,
    Corrector,
    may_hold_measurements,
    refuse_faint,
    refuse_tiff_stack,
    upright,
)
from kfds.video.index import Inexact
from kfds.video.moments import Frame, FrameTimes, Moment
from kfds.video.reader import Video


class ImageFolder(Video):
    """Decodes every image. One that is damaged is a lost frame, and gets no number."""

    def __init__(self, path: str, max_pixels: int, fps: float | None) -> None:
        self.path = path
        self.max_pixels = max_pixels
        self.images = footage.images_in(path)
        self.nominal_fps = fps or ASSUMED_FPS
        self.has_times = fps is not None
        self.period = 1 / self.nominal_fps
        self.pixel_aspect = 1
        self.codecs: dict[bytes, av.VideoCodecContext] = {}
        self.correct = Corrector(cropping=(), alpha_may_be_padding=False)

    def __exit__(self, *exception: object) -> None:
        pass

    def again(self) -> AbstractContextManager[Video]:
        return nullcontext(self)

    def moments(
        self, wanted: Collection[int] | None = None, small: bool = False
    ) -> Iterator[Moment]:
        index = 0
        for place in range(len(self.images)):
            moment = self._moment(place)
            moment.index = index
            moment.frame = self._decoded(place)
            if moment.frame is None:
                moment.lost = True
                moment.damage = f"damaged (image {place + 1} of {len(self.images)} does not decode)"
                if place + 1 == len(self.images):
                    moment.end = math.inf
            else:
                index += 1
            yield moment

    def _moment(self, place: int) -> Moment:
        return Moment(place, None, self._start(place), self._start(place + 1), self._start(place))

    def _start(self, place: int) -> float:
        return round(place / self.nominal_fps, 9)

    def _decoded(self, place: int) -> Frame | None:
        frame = self._as_saved(place)
        if frame is None:
            return None
        if place == 0 and may_hold_measurements(frame.format):
            spread = centres(len(self.images), min(len(self.images), FAINT_FRAMES))
            refuse_faint(filter(None, map(self._as_saved, spread)))
        return upright(self.correct(frame))

    def _as_saved(self, place: int) -> Frame | None:
        data = locations.read_bytes(self.images[place])
        try:
            # By the file's first bytes, since extensions often lie.
            codec = self.codecs.get(data[:2]) or self.codecs.setdefault(data[:2], self._codec(data))
            packet = av.Packet(len(data))  # adds the padding that the decoder reads into
            packet.update(data)
            packet.is_keyframe = True  # or a PNG would be added to the one before it
            frames = codec.decode(packet)
        except (av.FFmpegError, IndexError):
            return None
        if not frames or frames[0].is_corrupt:
            return None
        self.check_size(frames[0].width, frames[0].height)
        if codec.name == "tiff":
            refuse_tiff_stack(data)
        return frames[0]

    def _codec(self, image: bytes) -> av.VideoCodecContext:
        limit = {"max_pixels": str(self.max_pixels)}
        with av.open(io.BytesIO(image), "r", options=limit) as container:
            stream = container.streams.video[0]
            self.check_size(*size_of(stream))
            codec = new_decoder(stream.codec_context.name)
        # Strictness would also refuse a sound TIFF with a tag that FFmpeg does not know.
        strict = {} if codec.name == "tiff" else {"err_detect": "crccheck+explode"}
        codec.options = limit | strict
        return codec


class IndexedImages(ImageFolder):
    """Decodes only the images that are asked for, as long as none of those is damaged."""

    @cached_property
    def timeline(self) -> FrameTimes:
        edges = [self._start(place) for place in range(len(self.images) + 1)]
        return FrameTimes.of_pictures(np.array(edges))

    def first_frame(self, earliest: Frame) -> Frame:
        return self._first

    def moments(
        self, wanted: Collection[int] | None = None, small: bool = False
    ) -> Iterator[Moment]:
        for place in range(len(self.images)):
            if wanted is None or place in wanted:
                yield self.timeline.moment(place, self._undamaged(place) if place else self._first)

    @cached_property
    def _first(self) -> Frame:
        return self._undamaged(0)

    def _undamaged(self, place: int) -> Frame:
        frame = self._decoded(place)
        if frame is None:
            raise Inexact
        return frame
