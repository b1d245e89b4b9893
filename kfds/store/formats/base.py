"""What a stored format must do."""

from __future__ import annotations

import hashlib
import math
import zlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import simplejpeg

from kfds.common.arrays import Array, Pixels
from kfds.store.row import Row

if TYPE_CHECKING:  # loading JPEG needs no FFmpeg
    import pyarrow as pa

    from kfds.video.converter import FrameConverter
    from kfds.video.moments import Frame

Range = tuple[int, int]  # start and stop, in a sample's frames member
CheckedRange = tuple[int, int, int | None]  # a range with its CRC-32, if that is known
Write = Callable[[bytes], None]

EXPORT_QUALITY = 95


@dataclass(frozen=True)
class Parts:
    """The parts of a frames member that have been fetched."""

    ranges: list[Range]  # in order
    blocks: list[bytes]

    @classmethod
    def whole(cls, member: bytes) -> Parts:
        return cls([(0, len(member))], [member])

    def read(self, start: int, stop: int) -> memoryview:
        number = bisect_right(self.ranges, (start, math.inf)) - 1
        begins = self.ranges[number][0]
        return memoryview(self.blocks[number])[start - begins : stop - begins]

    def check(self, extents: list[CheckedRange]) -> None:
        for start, stop, checksum in extents:
            if checksum is not None and zlib.crc32(self.read(start, stop)) != checksum:
                raise ValueError("its bytes do not match their checksum")


class Snippets(NamedTuple):
    """What the card's examples for the stock readers say of a format."""

    datasets_needs: str  # packages
    webdataset_needs: str
    imports: str  # beside webdataset's, each followed by a comma
    frames: str  # code that sets `frames` from webdataset's `sample`


class Encoder(Protocol):
    """Takes a row's keyframes in order, and fills in the format's own columns."""

    size: int  # bytes so far

    def add(self, converter: FrameConverter, frame: Frame) -> None: ...

    def close(self) -> None: ...


class Format(ABC):
    """`positions` count among a row's keyframes; they are in order, and may repeat.

    Damage raises ValueError.
    """

    member: ClassVar[str]  # what follows the key in the tar file
    feature: ClassVar[dict[str, Any]]  # the member's type in the card, for `datasets`
    snippets: ClassVar[Snippets]
    columns: ClassVar[tuple[str, ...]] = ()  # of Row, which only this format fills
    holds_frames: ClassVar[bool] = True
    even_sides: ClassVar[bool] = False

    @abstractmethod
    def encoder(self, row: Row, quality: int, write: Write, scratch: str | None) -> Encoder:
        """`write` takes the member's bytes in order; `scratch` is a folder for temporary files."""

    @abstractmethod
    def extents(self, row: Row, positions: Sequence[int]) -> list[CheckedRange]:
        """The bytes that these frames need, in order."""

    @abstractmethod
    def pictures(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[Pixels]:
        """uint8 [H, W, 3] RGB, one at a time."""

    def decode(self, row: Row, positions: Sequence[int], parts: Parts, size: int | None) -> Pixels:
        """uint8 [T, H, W, 3] RGB; scaled and centre-cropped to size × size if that is given."""
        frames = empty_frames(row, len(positions), size)
        for frame, picture in zip(frames, self.pictures(row, positions, parts), strict=True):
            frame[:] = fitted(picture, size) if size else picture
        return frames

    def jpegs(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[bytes]:
        for picture in self.pictures(row, positions, parts):
            yield simplejpeg.encode_jpeg(np.ascontiguousarray(picture), EXPORT_QUALITY)

    def identities(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[bytes]:
        """For each frame, bytes that are the same only where the picture is. Needs all parts."""
        whole = hashlib.sha256(b"".join(parts.blocks)).digest()
        return (whole + position.to_bytes(4) for position in positions)

    def quality_to_spare(self, source_bits_per_pixel: float) -> int:
        """How many points of quality would go on the noise of such a source."""
        return 0

    def check_member(self, row: Row, member: bytes) -> str | None:
        """What is wrong with a whole member, for `verify`."""
        return None

    def rules(self, rows: pa.RecordBatch) -> Iterator[tuple[Any, str]]:
        """What must hold of its own columns in a manifest, each with the problem if it does not."""
        return iter(())


def checked_extents(
    row: Row, numbers: Sequence[int] | Array, starts: Array, stops: Array
) -> list[CheckedRange]:
    """Each range with its checksum. `numbers` are their places among the row's checksums."""
    checksums: list[int | None] = [None] * len(numbers)
    if row.checksums is not None:
        if len(row.checksums) != 4 * len(row.frame_indices):
            raise ValueError("the manifest lacks a checksum for each frame")
        checksums = np.frombuffer(row.checksums, "<u4")[numbers].tolist()
    if stops[-1] > (row.size or 0):
        raise ValueError("its frames lie outside it")
    return list(zip(starts.tolist(), stops.tolist(), checksums, strict=True))


def empty_frames(row: Row, count: int, size: int | None) -> Pixels:
    return np.empty((count, size or row.height, size or row.width, 3), np.uint8)


def fitted(image: Pixels, size: int) -> Pixels:
    import cv2

    side = min(image.shape[:2])
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    # Linear scaling is several times faster, and skips no pixel down to half size.
    how = cv2.INTER_AREA if side > 2 * size else cv2.INTER_LINEAR
    square = image[top : top + side, left : left + side]
    return np.asarray(cv2.resize(square, (size, size), interpolation=how), np.uint8)
