"""The one way to a video's frames: by its index where that is exact, else in order."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from kfds.disk import mp4
from kfds.disk.footage import is_frame_folder
from kfds.options.building import MAX_PIXELS
from kfds.video.container_index import ContainerIndex, container_index
from kfds.video.damage import Inspector
from kfds.video.images import ImageFolder, IndexedImages
from kfds.video.index import Inexact, PacketIndex, may_be_indexed, read_index
from kfds.video.indexed import IndexedVideo
from kfds.video.reader import Video

Result = TypeVar("Result")
IndexReader = Callable[[Inspector, Callable[[], None]], PacketIndex | None]


@dataclass(frozen=True)
class VideoFile:
    path: str
    decoder: str = "pyav"
    max_pixels: int = MAX_PIXELS
    cores: int = 1  # the frames are the same with any number
    heartbeat: Callable[[], None] = lambda: None
    fps: float | None = None  # of a source that states no rate

    def read(self, work: Callable[[Video], Result]) -> Result:
        """`work` is called again, with a slower way to the frames, if an index fails it."""
        with suppress(Inexact), self.open() as video:
            return work(video)
        if isinstance(video, IndexedVideo) and isinstance(video.index, ContainerIndex):
            with suppress(Inexact), self._open_with(read_index) as video:
                return work(video)
        with self.open_in_order() as video:
            return work(video)

    def open(self) -> Video:
        """Reading from it may raise Inexact."""
        if is_frame_folder(self.path):
            return IndexedImages(self.path, self.max_pixels, self.fps)
        is_large = os.path.isfile(self.path) and os.path.getsize(self.path) >= mp4.LARGE_BYTES
        return (
            self._open_with(container_index, read_index)
            if is_large
            else self._open_with(read_index)
        )

    def _open_with(self, *readers: IndexReader) -> Video:
        """With the first index that there is no doubt of; else in order."""
        video = self.open_in_order()
        if self.decoder == "pyav" and may_be_indexed(video.inspector):
            for reader in readers:
                if index := reader(video.inspector, self.heartbeat):
                    return IndexedVideo(video, index, self.cores)
                video.container.close()
                video = self.open_in_order()
        return video

    def open_in_order(self) -> Video:
        if is_frame_folder(self.path):
            return ImageFolder(self.path, self.max_pixels, self.fps)
        if self.decoder == "decord":
            from kfds.video.decord_reader import DecordVideo

            return DecordVideo(self.path, self.max_pixels, self.fps)
        return Video(self.path, self.max_pixels, self.fps)
