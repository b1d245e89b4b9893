"""A file at a URL, of which only the ranges that are read are fetched."""

import io
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from typing import IO

from kfds.common.arrays import in_parts
from kfds.disk import locations

BLOCK_BYTES = 32 << 10  # as much as FFmpeg reads at once
BLOCKS_PER_REQUEST = 128
PARALLEL_REQUESTS = 8
MAX_BYTES = 256 << 20  # they stay in memory


class RemoteFile:
    """Reading never raises, since FFmpeg would take an outage for damage. The file just ends, and
    `has_failed` tells the caller to download it instead, which then meets any real outage."""

    def __init__(
        self, location: str, size: int, heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        self.location, self.size, self.heartbeat = location, size, heartbeat
        self.blocks: dict[int, bytes] = {}
        self.has_failed = False

    def __str__(self) -> str:
        return self.location

    def read(self, start: int, stop: int) -> bytes:
        self.fetch([(start, stop)])
        if self.has_failed:
            return b""
        joined = b"".join(self.blocks[number] for number in self._blocks_of(start, stop))
        return joined[start % BLOCK_BYTES :][: stop - start]

    def fetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        wanted = {number for start, stop in ranges for number in self._blocks_of(start, stop)}
        missing = sorted(number for number in wanted if number not in self.blocks)
        if (len(self.blocks) + len(missing)) * BLOCK_BYTES > MAX_BYTES:
            self.has_failed = True
        if missing and not self.has_failed:
            runs = groupby(enumerate(missing), key=lambda pair: pair[1] - pair[0])
            requests = [
                part
                for _, run in runs
                for part in in_parts((n for _, n in run), BLOCKS_PER_REQUEST)
            ]
            with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
                for _ in threads.map(self._request, requests):
                    self.heartbeat()

    def _blocks_of(self, start: int, stop: int) -> range:
        return range(start // BLOCK_BYTES, -(-min(stop, self.size) // BLOCK_BYTES))

    def _request(self, numbers: list[int]) -> None:
        if self.has_failed:
            return
        start, data = numbers[0] * BLOCK_BYTES, b""
        length = min(len(numbers) * BLOCK_BYTES, self.size - start)
        with suppress(Exception):  # each file system has errors of its own
            fs, path = locations.filesystem(self.location)
            with fs.open(path, "rb", cache_type="none", size=self.size) as file:
                file.seek(start)
                data = file.read(length)
        if len(data) != length:
            self.has_failed = True
        for place, number in enumerate(numbers):
            self.blocks[number] = data[place * BLOCK_BYTES : (place + 1) * BLOCK_BYTES]


Readable = str | RemoteFile  # a local path, or that


def open_readable(file: Readable) -> IO[bytes]:
    return open(file, "rb") if isinstance(file, str) else io.BufferedReader(_Reader(file))


def size_of_readable(file: Readable) -> int:
    return os.path.getsize(file) if isinstance(file, str) else file.size


class _Reader(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self.file, self.position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.file.size)[whence]
        return self.position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.file.read(self.position, self.position + len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
