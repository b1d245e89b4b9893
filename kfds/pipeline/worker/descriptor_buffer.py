"""A clip's frames to its descriptors, which move to disk when they are many."""

import mmap
import tempfile
from typing import IO

import numpy as np

from kfds.common.arrays import Array, Pixels, release_pages
from kfds.selection.method import Describer

MEMORY_BYTES = 32 << 20


class DescriptorBuffer:
    def __init__(self, describe: Describer, batch_size: int, scratch: str | None) -> None:
        self.describe, self.batch_size, self.scratch = describe, batch_size, scratch
        self.waiting: list[Pixels] = []
        self.batches: list[Array] = []
        self.file: IO[bytes] | None = None
        self.mapping: mmap.mmap | None = None
        self.size = 0

    def add(self, frame: Pixels) -> None:
        self.waiting.append(frame)
        if len(self.waiting) == self.batch_size:
            self._describe_waiting()

    def finish(self) -> Array:
        """[N, ...]; mapped from disk if they moved there."""
        if self.waiting:
            self._describe_waiting()
        if self.file is None:
            batches, self.batches = self.batches, []
            return np.concatenate(batches) if batches else np.empty(0)
        with self.file:
            self.file.flush()
            self.mapping = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(self.mapping, self.last.dtype).reshape(-1, *self.last.shape[1:])

    def release_pages(self) -> None:
        release_pages(self.mapping)

    def _describe_waiting(self) -> None:
        frames, self.waiting = np.array(self.waiting), []
        self.add_batch(frames)

    def add_batch(self, frames: Pixels) -> None:
        self.last = self.describe(frames)
        self.batches.append(self.last)
        self.size += self.last.nbytes
        if self.size > MEMORY_BYTES:
            self.file = self.file or tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
            self.file.writelines(batch.tobytes() for batch in self.batches)
            self.batches = []
