"""A clip's stored frames: fetched by byte range, and decoded only when they are wanted."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
import simplejpeg

from kfds import locations
from kfds.arrays import Pixels
from kfds.errors import InputError
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.store.shard import jpeg_ranges

Range = tuple[int, int]


@dataclass(frozen=True)
class Stored:
    """Some keyframes of a row, still compressed."""

    row: Row
    positions: Sequence[int]  # among the row's keyframes; may repeat
    blobs: list[bytes]  # a JPEG per position, or the one MP4

    @property
    def is_mp4(self) -> bool:
        return self.row.frame_sizes is None

    def only(self, numbers: Sequence[int]) -> "Stored":
        """Those of these frames that have the given places among them."""
        blobs = self.blobs if self.is_mp4 else [self.blobs[number] for number in numbers]
        return Stored(self.row, [self.positions[number] for number in numbers], blobs)

    def pictures(self) -> Iterator[Pixels]:
        """An MP4's frames, one at a time."""
        from kfds.video.h264 import read_mp4

        with _damage_in(self.row):
            yield from read_mp4(self.blobs[0], self.positions)

    def decode(self, size: int | None = None) -> Pixels:
        """uint8 [T, H, W, 3] RGB; scaled and centre-cropped to size × size if that is given."""
        shape = (size, size) if size else (self.row.height, self.row.width)
        with _damage_in(self.row):
            if self.is_mp4:
                return np.stack([_fitted(one, size) if size else one for one in self.pictures()])
            for jpeg in self.blobs:
                if simplejpeg.decode_jpeg_header(jpeg)[:2] != (self.row.height, self.row.width):
                    raise ValueError("a frame's size is not the manifest's")
            frames = np.empty((len(self.blobs), *shape, 3), np.uint8)
            for frame, jpeg in zip(frames, self.blobs, strict=True):
                if size:
                    # JPEG can decode straight to a half, a quarter or an eighth of its size.
                    small = simplejpeg.decode_jpeg(
                        jpeg, min_height=size, min_width=size, min_factor=2
                    )
                    frame[:] = _fitted(small, size)
                else:
                    simplejpeg.decode_jpeg(jpeg, buffer=frame)
            return frames


def open_stored(place: locations.Place) -> Manifest:
    manifest = Manifest(place)
    if manifest.header.settings.format == "none":
        raise InputError(
            f"{manifest.location} holds no frames: make them with kfds build --from-manifest."
        )
    return manifest


def fetch(
    manifest: Manifest,
    row: Row,
    positions: Sequence[int] | None = None,
    file: IO[bytes] | None = None,
) -> Stored:
    """Read the keyframes at `positions`, or all. `file` is the row's shard, if it is open."""
    positions = range(len(row.frame_indices)) if positions is None else positions
    assert row.shard is not None and row.offset is not None and row.size is not None
    wanted = [(row.offset, row.offset + row.size)]
    if row.frame_sizes is not None:
        every = jpeg_ranges(row)
        wanted = [every[position] for position in positions]
    spans = _merged(wanted)
    location = locations.join(manifest.folder, row.shard)
    with _damage_in(row):
        try:
            blocks = _read(file, spans) if file else _read_at(location, spans)
        finally:
            if file is None:
                manifest.check_unchanged()
        if [len(block) for block in blocks] != [stop - start for start, stop in spans]:
            raise ValueError("the shard is too short, or its host does not serve byte ranges")
    blobs = []
    for start, stop in wanted:
        number = bisect_right(spans, (start, math.inf)) - 1
        blobs.append(blocks[number][start - spans[number][0] : stop - spans[number][0]])
    return Stored(row, positions, blobs)


def _merged(ranges: list[Range]) -> list[Range]:
    """Neighbouring frames, which only a few bytes of msgpack part, are read in one request."""
    merged: list[Range] = []
    for start, stop in sorted(ranges):
        if merged and start - merged[-1][1] <= 8:
            start = merged.pop()[0]
        merged.append((start, stop))
    return merged


def _read_at(location: str, spans: list[Range]) -> list[bytes]:
    if not locations.is_remote(location):
        with open(location, "rb", buffering=0) as file:
            return _read(file, spans)
    fs, path = locations.filesystem(location)
    starts, stops = map(list, zip(*spans, strict=True))
    blocks: list[bytes] = fs.cat_ranges([path] * len(spans), starts, stops, on_error="raise")
    for block in blocks:
        if isinstance(block, Exception):  # some file systems return errors whatever is asked
            raise block
    return blocks


def _read(file: IO[bytes], spans: list[Range]) -> list[bytes]:
    blocks = []
    for start, stop in spans:
        file.seek(start)
        blocks.append(file.read(stop - start))
    return blocks


def _fitted(image: Pixels, size: int) -> Pixels:
    import cv2

    side = min(image.shape[:2])
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    # Linear scaling is several times faster, and skips no pixel down to half size.
    how = cv2.INTER_AREA if side > 2 * size else cv2.INTER_LINEAR
    square = image[top : top + side, left : left + side]
    return np.asarray(cv2.resize(square, (size, size), interpolation=how), np.uint8)


@contextmanager
def _damage_in(row: Row) -> Iterator[None]:
    try:
        yield
    except (ValueError, FileNotFoundError) as error:
        if type(error) is InputError:
            raise
        raise InputError(
            f"Cannot read {row.key} from {row.shard} ({error}): run kfds verify on the dataset."
        ) from error
