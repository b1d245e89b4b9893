"""Shards: plain tar files with three members per sample."""

import hashlib
import json
import tarfile
from collections.abc import Iterable
from typing import IO

import msgpack

from kfds.store.row import Row

FRAMES_MEMBER = {"jpeg": "frames.mp", "mp4": "mp4"}


class ShardWriter:
    """Streams samples to a file, hashing as it goes. Times and owners are fixed."""

    def __init__(self, file: IO[bytes], format: str) -> None:
        self.file, self.extension = file, FRAMES_MEMBER[format]
        self.digest, self.size = hashlib.sha256(), 0

    def add(self, row: Row, frames: Iterable[bytes], frames_size: int) -> int:
        """Write one sample, and return where its frames member's data begins."""
        for extension, data in (
            ("cls", str(row.label).encode()),
            ("json", json.dumps(row.sample_json()).encode()),
        ):
            self._member(f"{row.key}.{extension}", [data], len(data))
        return self._member(f"{row.key}.{self.extension}", frames, frames_size)

    def close(self) -> None:
        self._write(bytes(2 * tarfile.BLOCKSIZE))

    def _member(self, name: str, chunks: Iterable[bytes], size: int) -> int:
        info = tarfile.TarInfo(name)
        info.size = size
        self._write(info.tobuf(tarfile.USTAR_FORMAT))
        offset = self.size
        for chunk in chunks:
            self._write(chunk)
        self._write(bytes(-size % tarfile.BLOCKSIZE))
        return offset

    def _write(self, data: bytes) -> None:
        self.file.write(data)
        self.digest.update(data)
        self.size += len(data)


def list_prefix(count: int) -> bytes:
    """What comes before the items of a msgpack list."""
    return bytes(msgpack.Packer().pack_array_header(count))


def list_item(jpeg: bytes) -> bytes:
    return bytes(msgpack.packb(jpeg, buf_size=len(jpeg) + 5))


def jpeg_ranges(row: Row) -> list[tuple[int, int]]:
    """The (start, stop) of each of a sample's JPEGs in its shard."""
    assert row.offset is not None and row.frame_sizes is not None
    count = len(row.frame_sizes)
    ranges, position = [], row.offset + (1 if count < 16 else 3 if count < 1 << 16 else 5)
    for size in row.frame_sizes:
        position += 2 if size < 1 << 8 else 3 if size < 1 << 16 else 5  # msgpack's bin 8, 16, 32
        ranges.append((position, position + size))
        position += size
    return ranges
