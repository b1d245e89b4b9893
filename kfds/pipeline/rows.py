"""A growing array that moves to disk when it is large, so that memory stays bounded."""

import mmap
import tempfile

import numpy as np

from kfds.arrays import Array

MEMORY_BYTES = 32 << 20


class RowBuffer:
    def __init__(self, scratch: str | None) -> None:
        self.scratch = scratch
        self.rows: list[Array] = []
        self.spilled = 0
        self.mapping: mmap.mmap | None = None

    def append(self, row: Array) -> None:
        if len(self.rows) * row.nbytes > MEMORY_BYTES:
            self._spill()
        self.rows.append(row)

    def finish(self) -> Array:
        """[N, ...]; mapped from disk if it was spilled."""
        if not self.spilled:
            stacked, self.rows = np.array(self.rows), []
            return stacked
        last = self.rows[-1]
        self._spill()
        with self.file:
            self.file.flush()
            self.mapping = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(self.mapping, last.dtype).reshape(-1, *last.shape)

    def _spill(self) -> None:
        if not self.spilled:
            self.file = tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115  # see finish()
        self.file.writelines(row.tobytes() for row in self.rows)
        self.spilled += len(self.rows)
        self.rows = []
