"""Shards: plain tar files with three members per sample."""

import hashlib
import json
import tarfile
from collections.abc import Iterable
from typing import IO

from kfds.store.row import Row


class ShardWriter:
    """Streams samples to a file, hashing as it goes. Times and owners are fixed."""

    def __init__(self, file: IO[bytes], frames_member: str) -> None:
        self.file, self.extension = file, frames_member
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
