"""The manifest: an Arrow IPC file with a row per built clip."""

import hashlib
import json
import mmap
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain
from typing import IO, Any, get_type_hints

import msgspec
import numpy as np
import pyarrow as pa

from kfds.common.arrays import Array, release_pages
from kfds.disk import locations
from kfds.errors import InputError, KfdsError, check_choice
from kfds.store.columns import arrow_type, column
from kfds.store.header import MANIFEST, SPLITS, WORK_FOLDER, Header
from kfds.store.row import Row

BATCH_ROWS = 1024
BATCH_BYTES = 16 << 20

SCHEMA = pa.schema(
    {name: arrow_type(hint) for name, hint in get_type_hints(Row, include_extras=True).items()}
)
FIRST_COLUMNS = SCHEMA.names[: SCHEMA.names.index("frame_sizes") + 1]  # every manifest has these


def content_digests(
    header_json: bytes, rows: Iterable[Row], added: Iterable[str]
) -> tuple[str, dict[str, str]]:
    """Hashes of what a manifest says, whatever its Arrow layout, so that damage to it shows.

    One is for the header and the first columns. Each added column has its own, so that any kfds
    can check the columns that it knows.
    """
    fields = {**json.loads(header_json), "sha256": ""}
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    columns = {name: hashlib.sha256() for name in added}
    for row in rows:
        digest.update(msgspec.msgpack.encode([getattr(row, name) for name in FIRST_COLUMNS]))
        for name, hasher in columns.items():
            hasher.update(msgspec.msgpack.encode(getattr(row, name)))
    return digest.hexdigest(), {name: hasher.hexdigest() for name, hasher in columns.items()}


def write_manifest(file: IO[bytes], header: Header, rows: Callable[[], Iterable[Row]]) -> None:
    """`rows` is called for each pass, so that they need not all be in memory."""
    header.column_sha256 = content_digests(b"{}", rows(), SCHEMA.names[len(FIRST_COLUMNS) :])[1]
    header.sha256 = content_digests(msgspec.json.encode(header), rows(), ())[0]
    schema = SCHEMA.with_metadata({"kfds": msgspec.json.encode(header)})
    # Beside shards it is mapped into memory and shared by loader processes; alone, it travels.
    compression = None if header.format.holds_frames else "zstd"
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(file, schema, options=options) as writer:
        for batch in _batched(rows()):
            writer.write_batch(_record_batch(batch, schema))


def _record_batch(rows: list[Row], schema: pa.Schema) -> pa.RecordBatch:
    columns = [column([getattr(row, field.name) for row in rows], field.type) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += 16 * len(row.frame_indices) + len(row.metadata) + len(row.packets or b"")
        if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def read_header(location: str) -> Header | None:
    """Without reading the rows; None if there is no such manifest, or it is damaged."""
    with (
        suppress(OSError, ValueError, KeyError, pa.ArrowException),
        locations.open_file(location) as file,
    ):
        return Header.parse((pa.ipc.open_file(file).schema.metadata or {})[b"kfds"])
    return None


class Manifest:
    """A checked manifest, opened by its dataset's folder or by its own `.arrow` path."""

    def __init__(self, place: locations.Place) -> None:
        from kfds.store.checks import check_rows  # builds write manifests without its imports

        location = locations.resolve(place)
        named = location.endswith(".arrow") and not locations.is_folder(location)
        self.location = location if named else locations.join(location, MANIFEST)
        self.folder = self.location.rpartition("/")[0] if named else location
        self._mapping: mmap.mmap | None = None
        self._stamp = locations.stamp(self.location)
        try:
            reader = pa.ipc.open_file(self._source())
            self._header_json = (reader.schema.metadata or {})[b"kfds"]
            self.header = Header.parse(self._header_json)
            self._added = [name for name in self.header.column_sha256 if name in SCHEMA.names]
            self.table = reader.read_all().select([*FIRST_COLUMNS, *self._added])
            self.table.validate(full=True)
            if any(field.type != SCHEMA.field(field.name).type for field in self.table.schema):
                raise ValueError("a column has the wrong type")
            check_rows(self.table, self.header, lambda: release_pages(self._mapping))
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, KeyError, RecursionError) as error:
            raise InputError(
                f"{self.location} is damaged, or is not a kfds manifest: {error}."
            ) from error
        self.shard_sizes = {shard.path: shard.size for shard in self.header.shards}
        self._batches = self.table.to_batches()
        self._starts = list(accumulate((len(batch) for batch in self._batches), initial=0))

    def _source(self) -> Any:
        try:
            # On Windows, a mapping would keep every build from replacing the manifest.
            if locations.is_remote(self.location) or locations.WINDOWS:
                return pa.BufferReader(locations.read_bytes(self.location))
            with open(self.location, "rb") as file:
                self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return pa.BufferReader(self._mapping)
        except (FileNotFoundError, NotADirectoryError) as error:
            fs, work = locations.filesystem(locations.join(self.folder, WORK_FOLDER))
            if fs.exists(work):
                advice = "is unfinished: run its build command again to complete it"
            else:
                advice = f"is not a kfds dataset, or is unfinished: {self.location} is missing"
            raise InputError(f"{self.folder} {advice}.") from error
        except KfdsError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise InputError(f"{self.location} cannot be read, or is damaged: {error}.") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.location, self.header.sha256)

    def check_unchanged(self) -> None:
        """Call after reading a shard: a build removes the manifest before it replaces any."""
        if (stamp := locations.stamp(self.location)) != self._stamp:
            _reopened(self.location, self.header.sha256)
            self._stamp = stamp

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Row:
        number = bisect_right(self._starts, index) - 1
        batch = self._batches[number].slice(index - self._starts[number], 1)
        return msgspec.convert(batch.to_pylist()[0], Row)

    def __iter__(self) -> Iterator[Row]:
        for batch in self._batches:
            yield from msgspec.convert(batch.to_pylist(), list[Row])

    def with_dropped(self) -> Iterator[Row]:
        """A row for every piece that did not fail."""
        return chain(self, self.header.dropped)

    def is_intact(self) -> bool:
        digest, columns = content_digests(self._header_json, self, self._added)
        return digest == self.header.sha256 and columns.items() <= self.header.column_sha256.items()

    def column(self, name: str) -> list[Any]:
        return list(self.table[name].to_pylist())

    def source_hashes(self) -> dict[str, str]:
        return dict(zip(self.column("source"), self.column("source_sha256"), strict=True))

    def indices(self, split: str | None, fold: int | None = None) -> Array:
        """The numbers of the rows in a split; of all rows for None."""
        import pyarrow.compute as pc

        place = self.header.fold_numbers.index(self.header.checked_fold(fold))
        if split is None:
            return np.arange(len(self))
        check_choice("split", split, SPLITS)
        return np.flatnonzero(pc.equal(pc.list_element(self.table["splits"], place), split))


def _reopened(location: str, sha256: str) -> Manifest:
    """Row numbers and offsets mean nothing in another build of the same folder."""
    changed = f"The dataset at {location} has changed since it was opened: open it again."
    try:
        manifest = Manifest(location)
    except InputError as error:
        raise InputError(f"{changed} {error}") from error
    if manifest.header.sha256 != sha256:
        raise InputError(changed)
    return manifest
