"""Backbone features, computed once per distinct frame and kept on disk.

A frame is known by its stored bytes, which are the same whichever method chose it. So runs, folds
and methods share the cache.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import msgspec
import numpy as np
import torch

from kfds import locations
from kfds.arrays import Array, Pixels
from kfds.errors import KfdsError
from kfds.loading.stored import Stored, fetch
from kfds.progress_bar import progress_bar
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.text import slug
from kfds.training.backbone import Extractor
from kfds.training.config import Backbone

CACHE_VERSION = 1  # raise it when the way from stored bytes to features changes
DECODE_FRAMES = 256  # of one clip at a time
CLIPS_AT_ONCE = 256
KEY_BYTES = 16


def frame_keys(stored: Stored) -> list[bytes]:
    return [hashlib.sha256(content).digest()[:KEY_BYTES] for content in stored.identities()]


class Features:
    def __init__(self, backbone: Backbone, weights: str | None, device: torch.device) -> None:
        self.backbone, self.weights, self.device = backbone, weights, device
        self.batch_size = 8 if device.type == "cpu" else 64
        self.computed = 0
        identity = hashlib.sha256(msgspec.json.encode((CACHE_VERSION, backbone))).hexdigest()[:16]
        self.folder = locations.data_folder() / "features"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / f"{slug(backbone.name)}-{identity}.sqlite"
        with self._database_errors():
            self.database = sqlite3.connect(self.path, timeout=600)
            self.database.execute(
                "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, shape BLOB, data BLOB)"
            )

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.backbone, self.weights, self.device)

    def extract(self, frames: Pixels) -> Array:
        """Features without the cache."""
        starts = range(0, len(frames), self.batch_size)
        return np.concatenate([self.extractor(frames[i : i + self.batch_size]) for i in starts])

    def of_rows(
        self, manifest: Manifest, numbers: Sequence[int], progress: bool = True
    ) -> Iterator[tuple[Row, list[bytes]]]:
        """Each row with the keys of its frames, once their features are in the cache."""
        pending: dict[bytes, Pixels] = {}  # small clips share the network's batches
        with progress_bar(len(numbers), "features", "clip", progress) as shown:
            for start in range(0, len(numbers), CLIPS_AT_ONCE):
                described = []
                for number in numbers[start : start + CLIPS_AT_ONCE]:
                    stored = fetch(manifest, manifest[number])
                    described.append((stored.row, self._queue(stored, pending)))
                    shown.update()
                self._compute(pending)
                yield from described

    def _queue(self, stored: Stored, pending: dict[bytes, Pixels]) -> list[bytes]:
        """Add the frames that the cache lacks to `pending`, and give every frame's key."""
        keys = frame_keys(stored)
        for key, frame in self._uncached(stored, keys):
            pending[key] = frame
            if len(pending) >= 8 * self.batch_size:
                self._compute(pending)
        return keys

    def load(self, keys: Iterable[bytes]) -> Array:
        """float16 [len(keys), ...]."""
        with self._database_errors():
            query = "SELECT shape, data FROM features WHERE key = ?"
            found = [self.database.execute(query, (key,)).fetchone() for key in keys]
        shape = np.frombuffer(found[0][0], "<i4")
        return np.frombuffer(b"".join(data for _, data in found), "<f2").reshape(-1, *shape)

    def _uncached(self, stored: Stored, keys: list[bytes]) -> Iterator[tuple[bytes, Pixels]]:
        with self._database_errors():
            query = "SELECT 1 FROM features WHERE key = ?"
            missing = [
                n
                for n, key in enumerate(keys)
                if not self.database.execute(query, (key,)).fetchall()
            ]
        for start in range(0, len(missing), DECODE_FRAMES):
            positions = missing[start : start + DECODE_FRAMES]
            frames = stored.only(positions).decode(self.backbone.image_size)
            yield from zip((keys[position] for position in positions), frames, strict=True)

    def _compute(self, pending: dict[bytes, Pixels]) -> None:
        if not pending:
            return
        features = self.extract(np.stack(list(pending.values()))).astype("<f2")
        shape = np.array(features.shape[1:], "<i4").tobytes()
        with self._database_errors(), self.database:
            self.database.executemany(
                "INSERT OR IGNORE INTO features VALUES (?, ?, ?)",
                [(key, shape, row.tobytes()) for key, row in zip(pending, features, strict=True)],
            )
        self.computed += len(pending)
        pending.clear()

    @contextmanager
    def _database_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise KfdsError(
                f"The feature cache {self.path} failed ({error}): make room, delete it, or set "
                "KFDS_DATA to another folder."
            ) from error
