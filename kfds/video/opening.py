"""The one way to a video's frames: by its index where that is exact, else in order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from kfds.disk.footage import is_frame_folder
from kfds.disk.identity import size_if_large
from kfds.disk.remote_file import RemoteFile
from kfds.errors import VideoError
from kfds.options.building import MAX_PIXELS
from kfds.video.container_index import ContainerIndex, container_index
from kfds.video.damage import Inspector
from kfds.video.images import ImageFolder, IndexedImages
from kfds.video.index import Inexact, PacketIndex, may_be_indexed, read_index
from kfds.video.indexed import IndexedVideo
from kfds.video.reader import CodecError, Video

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

    def read_by_ranges(self, remote: RemoteFile, work: Callable[[Video], Result]) -> Result | None:
        """For a large MP4 at a URL. None if it has to be downloaded after all."""
        if self.decoder != "pyav":
            return None
        # What is wrong with the file, or with its host, shows again in the download.
        with (
            suppress(Inexact, VideoError, CodecError),
            Video(remote, self.max_pixels, self.fps) as video,
        ):
            inspector = video.inspector
            if may_be_indexed(inspector) and (index := container_index(inspector, self.heartbeat)):
                result = work(IndexedVideo(video, index, self.cores))
                return None if remote.has_failed else result
        return None

    def open(self) -> Video:
        """Reading from it may raise Inexact."""
        if is_frame_folder(self.path):
            return IndexedImages(self.path, self.max_pixels, self.fps)
        if size_if_large(self.path) is not None:
            return self._open_with(container_index, read_index)
        return self._open_with(read_index)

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
