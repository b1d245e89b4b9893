"""Encoded frames on their way from a worker to a shard, in a file so that memory stays bounded."""

import os
from collections.abc import Iterator
from typing import IO

SpoolRange = tuple[int, int]  # start, stop
BLOCK_BYTES = 1 << 20


def open_spool(path: str) -> IO[bytes]:
    """Spools are reused without truncation: overwriting cached pages is cheaper than new ones."""
    return open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=BLOCK_BYTES // 4)


def append(spool: IO[bytes], ranges: list[SpoolRange], data: bytes) -> None:
    """Write `data`, and add its place to `ranges`. Overlapping clips interleave in a spool."""
    start = spool.tell()
    stop = start + spool.write(data)
    if ranges and ranges[-1][1] == start:
        start = ranges.pop()[0]
    ranges.append((start, stop))


def read(path: str, ranges: list[SpoolRange]) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as spool:
        for start, stop in ranges:
            spool.seek(start)
            for position in range(start, stop, BLOCK_BYTES):
                yield spool.read(min(BLOCK_BYTES, stop - position))


def length(ranges: list[SpoolRange]) -> int:
    return sum(stop - start for start, stop in ranges)
