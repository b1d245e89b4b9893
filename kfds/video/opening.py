"""The one way to a video's frames: by its index where that is exact, else in order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from kfds.disk.footage import is_frame_folder
from kfds.options.building import MAX_PIXELS
from kfds.video.images import ImageFolder, IndexedImages
from kfds.video.index import may_be_indexed, read_index
from kfds.video.indexed import IndexedVideo
from kfds.video.reader import Video
from kfds.video.runs import Inexact

Result = TypeVar("Result")


@dataclass(frozen=True)
class VideoFile:
    path: str
    decoder: str = "pyav"
    max_pixels: int = MAX_PIXELS
    cores: int = 1  # the frames are the same with any number
    heartbeat: Callable[[], None] = lambda: None
    fps: float | None = None  # of a source that states no rate

    def read(self, work: Callable[[Video], Result]) -> Result:
        """`work` is called a second time, with the video in order, if its index fails it."""
        with suppress(Inexact), self.open() as video:
            return work(video)
        with self.open_in_order() as video:
            return work(video)

    def open(self) -> Video:
        """Reading from it may raise Inexact."""
        if is_frame_folder(self.path):
            return IndexedImages(self.path, self.max_pixels, self.fps)
        video = self.open_in_order()
        if self.decoder != "pyav" or not may_be_indexed(video.inspector):
            return video
        if index := read_index(video.inspector, self.heartbeat):
            return IndexedVideo(video, index, self.cores)
        video.container.close()
        return self.open_in_order()

    def open_in_order(self) -> Video:
        if is_frame_folder(self.path):
            return ImageFolder(self.path, self.max_pixels, self.fps)
        if self.decoder == "decord":
            from kfds.video.decord_reader import DecordVideo

            return DecordVideo(self.path, self.max_pixels, self.fps)
        return Video(self.path, self.max_pixels, self.fps)
