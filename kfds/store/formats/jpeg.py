"""A msgpack list of JPEG files. Each frame is found, fetched and decoded by itself."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgpack
import numpy as np
import simplejpeg

from kfds.common.arrays import Pixels
from kfds.store.formats.base import (
    CheckedRange,
    Format,
    Parts,
    Snippets,
    Write,
    checked_extents,
    empty_frames,
    fitted,
)
from kfds.store.row import Row

if TYPE_CHECKING:
    import pyarrow as pa

    from kfds.video.converter import FrameConverter
    from kfds.video.moments import Frame


class JpegEncoder:
    def __init__(self, row: Row, quality: int, write: Write) -> None:
        self.row = row
        self.quality = quality
        self.write = write
        self.size = 0
        self.sizes: list[int] = []
        self.checksums: list[int] = []
        write(msgpack.Packer().pack_array_header(len(row.frame_indices)))

    def add(self, converter: FrameConverter, frame: Frame) -> None:
        jpeg = converter.jpeg(frame, self.quality)
        self.sizes.append(len(jpeg))
        self.checksums.append(zlib.crc32(jpeg))
        self.size += len(jpeg)
        self.write(msgpack.packb(jpeg, buf_size=len(jpeg) + 5))

    def close(self) -> None:
        self.row.frame_sizes = self.sizes
        self.row.checksums = np.array(self.checksums, "<u4").tobytes()


class Jpeg(Format):
    member = "frames.mp"
    feature: ClassVar[dict[str, Any]] = {"list": "image"}
    snippets = Snippets("msgpack pillow", "msgpack", "", 'frames = sample["frames.mp"]')
    columns = ("frame_sizes",)

    def encoder(self, row: Row, quality: int, write: Write, scratch: str | None) -> JpegEncoder:
        return JpegEncoder(row, quality, write)

    def extents(self, row: Row, positions: Sequence[int]) -> list[CheckedRange]:
        sizes = np.array(row.frame_sizes)
        header = 1 if len(sizes) < 16 else 3 if len(sizes) < 1 << 16 else 5
        # Before each JPEG lies the header of msgpack's bin 8, 16 or 32.
        stops = header + np.cumsum(sizes + 2 + (sizes >= 1 << 8) + 2 * (sizes >= 1 << 16))
        return checked_extents(row, positions, (stops - sizes)[positions], stops[positions])

    def jpegs(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[bytes]:
        return map(bytes, self._checked(row, positions, parts))

    identities = jpegs  # the same whichever method chose the frame

    def pictures(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[Pixels]:
        return map(simplejpeg.decode_jpeg, self._checked(row, positions, parts))

    def decode(self, row: Row, positions: Sequence[int], parts: Parts, size: int | None) -> Pixels:
        jpegs = list(self._checked(row, positions, parts))
        frames = empty_frames(row, len(jpegs), size)
        for frame, jpeg in zip(frames, jpegs, strict=True):
            if size:
                # JPEG can decode straight to a half, a quarter or an eighth of its size.
                small = simplejpeg.decode_jpeg(jpeg, min_height=size, min_width=size, min_factor=2)
                frame[:] = fitted(small, size)
            else:
                simplejpeg.decode_jpeg(jpeg, buffer=frame)
        return frames

    def _checked(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[memoryview]:
        for start, stop, _ in self.extents(row, positions):
            jpeg = parts.read(start, stop)
            if simplejpeg.decode_jpeg_header(jpeg)[:2] != (row.height, row.width):
                raise ValueError("a frame's size is not the manifest's")
            yield jpeg

    def check_member(self, row: Row, member: bytes) -> str | None:
        jpegs = msgpack.unpackb(member)
        shapes = {simplejpeg.decode_jpeg_header(jpeg)[:2] for jpeg in jpegs}
        if list(map(len, jpegs)) != row.frame_sizes or shapes != {(row.height, row.width)}:
            return "its frames differ from the manifest in number or size"
        return None

    def rules(self, rows: pa.RecordBatch) -> Iterator[tuple[Any, str]]:
        counts = np.asarray(rows["frame_indices"].value_lengths())
        yield np.asarray(rows["frame_sizes"].value_lengths()) == counts, "a frame lacks its size"
        sizes = np.asarray(rows["frame_sizes"].flatten(), np.int64)
        yield sizes > 0, "a frame has no bytes"
        totals = np.add.reduceat(sizes, np.cumsum(counts) - counts)
        yield totals < np.asarray(rows["size"]), "a row's frames are larger than its sample"


FORMAT = Jpeg()
