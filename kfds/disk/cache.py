"""What is costly to compute, kept by key in a SQLite file in the data folder."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import msgspec
import numpy as np

from kfds.common.arrays import Array
from kfds.disk import locations
from kfds.errors import KfdsError

LOCK_SECONDS = 600


class CacheError(KfdsError):
    """Where a cache only saves time, this is no error."""


class Cache:
    def __init__(self, name: str) -> None:
        self.path = locations.data_folder() / f"{name}.sqlite"

    def __contains__(self, key: bytes) -> bool:
        with self._errors():
            query = "SELECT 1 FROM entries WHERE key = ?"
            return self._database.execute(query, (key,)).fetchone() is not None

    def get(self, key: bytes) -> bytes | None:
        with self._errors():
            query = "SELECT value FROM entries WHERE key = ?"
            found = self._database.execute(query, (key,)).fetchone()
        return found[0] if found else None

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Give many at a time, since each call waits for the disk."""
        with self._errors(), self._database as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries)

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=LOCK_SECONDS)
        database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)")
        return database

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise CacheError(
                f"The cache {self.path} failed ({error}): make room, delete it, or set KFDS_DATA "
                "to another folder."
            ) from error


@contextmanager
def optional_cache(name: str) -> Iterator[Cache]:
    """For a cache that only saves time: a fault in it ends the block, and is no error."""
    cache = Cache(name)
    try:
        yield cache
    except CacheError as error:
        if type(error.__cause__) is sqlite3.DatabaseError:  # its subclasses are not about damage
            cache.close()
            with suppress(OSError):
                cache.path.unlink()
    finally:
        cache.close()


def pack_arrays(arrays: Sequence[Array]) -> bytes:
    return msgspec.msgpack.encode([(a.dtype.str, a.shape, a.tobytes()) for a in arrays])


def unpack_arrays(packed: bytes) -> list[Array]:
    arrays = msgspec.msgpack.decode(packed, type=list[tuple[str, list[int], bytearray]])
    return [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in arrays]
