"""A clip's stored frames: fetched by byte range, and decoded only when they are wanted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from kfds.common.arrays import Pixels
from kfds.disk import locations
from kfds.errors import InputError, storage_errors
from kfds.loading.ranges import ONE_REQUEST_BYTES, merged, read_at, read_open
from kfds.store.formats.base import Format, Parts
from kfds.store.manifest import Manifest
from kfds.store.row import Row


@dataclass(frozen=True)
class Stored:
    """Some keyframes of a row, still compressed."""

    format: Format
    row: Row
    positions: Sequence[int]  # among the row's keyframes, in order; may repeat
    parts: Parts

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


@storage_errors()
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
    location = locations.join(manifest.folder, row.shard)
    remote = locations.is_remote(location)
    if remote and (row.size or 0) > ONE_REQUEST_BYTES:
        file = None  # an open file reads ahead, which pays only for small samples
    with _damage_in(row):
        try:
            extents = format.extents(row, positions)
            ranges = merged([(start, stop) for start, stop, _ in extents], remote)
            spans = [(row.offset + start, row.offset + stop) for start, stop in ranges]
            size = manifest.shard_sizes[row.shard]
            blocks = read_open(file, spans) if file else read_at(location, size, spans)
            if [len(block) for block in blocks] != [stop - start for start, stop in spans]:
                raise ValueError("the shard is too short, or its host does not serve byte ranges")
            parts = Parts(ranges, blocks)
            parts.check(extents)
        except (ValueError, OSError):
            manifest.check_unchanged()
            raise
    # Over a network this check costs a request, so it is skipped where checksums have passed.
    if file is None and not (remote and row.checksums):
        manifest.check_unchanged()
    return Stored(format, row, positions, parts)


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
