"""An H.264 file of the keyframes alone."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from kfds.arrays import Pixels
from kfds.store.formats.base import Format, Parts, Range, Write
from kfds.store.row import Row

if TYPE_CHECKING:
    from kfds.video.converter import FrameConverter
    from kfds.video.reader import Frame


def crf_for(quality: int) -> int:
    """One scale for both formats: quality 85 is x264's default of 23, and higher is better."""
    return min(51, round(23 + (85 - quality) * 0.6))


class Mp4Encoder:
    def __init__(self, row: Row, quality: int, write: Write, scratch: str | None) -> None:
        from kfds.video.h264 import Mp4Writer

        self.write, self.size = write, 0
        self.file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115  # see close()
        self.writer = Mp4Writer(self.file, row.width, row.height, crf_for(quality))

    def add(self, converter: FrameConverter, frame: Frame) -> None:
        self.writer.add(converter.rgb(frame))
        self.size = self.file.tell()

    def close(self) -> None:
        self.writer.close()
        with self.file as file:
            file.seek(0)
            while block := file.read(1 << 20):
                self.write(block)


class Mp4(Format):
    member = "mp4"
    feature: ClassVar[dict[str, Any]] = {"dtype": "binary"}
    even_sides = True

    def encoder(self, row: Row, quality: int, write: Write, scratch: str | None) -> Mp4Encoder:
        return Mp4Encoder(row, quality, write, scratch)

    def ranges(self, row: Row, positions: Sequence[int]) -> list[Range]:
        return [(0, row.size or 0)]

    def pictures(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[Pixels]:
        from kfds.video.h264 import read_mp4

        return read_mp4(parts.blocks[0], positions)


FORMAT = Mp4()
