"""A clip's stored frames: fetched by byte range, and decoded only when they are wanted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from kfds import locations
from kfds.arrays import Pixels
from kfds.errors import InputError
from kfds.store.formats.base import Format, Parts, Range
from kfds.store.manifest import Manifest
from kfds.store.row import Row


@dataclass(frozen=True)
class Stored:
    """Some keyframes of a row, still compressed."""

    format: Format
    row: Row
    positions: Sequence[int]  # among the row's keyframes, in order; may repeat
    parts: Parts

    @property
    def size(self) -> int:
        return sum(map(len, self.parts.blocks))

    def only(self, numbers: Sequence[int]) -> "Stored":
        """Those of these frames that have the given places among them."""
        return replace(self, positions=[self.positions[number] for number in numbers])

    def decode(self, size: int | None = None) -> Pixels:
        """uint8 [T, H, W, 3] RGB; scaled and centre-cropped to size × size if that is given."""
        with _damage_in(self.row):
            return self.format.decode(self.row, self.positions, self.parts, size)

    def jpegs(self) -> Iterator[bytes]:
        with _damage_in(self.row):
            yield from self.format.jpegs(self.row, self.positions, self.parts)

    def identities(self) -> Iterator[bytes]:
        with _damage_in(self.row):
            yield from self.format.identities(self.row, self.positions, self.parts)


def open_stored(place: locations.Place) -> Manifest:
    manifest = Manifest(place)
    if not manifest.header.format.holds_frames:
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
    assert row.shard is not None and row.offset is not None
    format = manifest.header.format
    ranges = _merged(format.ranges(row, positions))
    spans = [(row.offset + start, row.offset + stop) for start, stop in ranges]
    location = locations.join(manifest.folder, row.shard)
    with _damage_in(row):
        try:
            blocks = _read(file, spans) if file else _read_at(location, spans)
        finally:
            if file is None:
                manifest.check_unchanged()
        if [len(block) for block in blocks] != [stop - start for start, stop in spans]:
            raise ValueError("the shard is too short, or its host does not serve byte ranges")
    return Stored(format, row, positions, Parts(ranges, blocks))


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
