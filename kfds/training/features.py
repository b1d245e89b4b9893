"""Backbone features, computed once per distinct frame and kept on disk.

A frame is known by its stored bytes, which are the same whichever method chose it. So runs, folds
and methods share the cache.
"""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import msgspec
import numpy as np
import torch

from kfds.common.arrays import Array, in_parts
from kfds.common.progress_bar import progress_bar
from kfds.common.text import slug
from kfds.common.threads import ahead
from kfds.disk import locations
from kfds.errors import KfdsError
from kfds.loading.stored import Stored, fetch
from kfds.networks.backbone import Backbone
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.extractor import Extractor

CACHE_VERSION = 1  # raise it when the way from stored bytes to features changes
DECODE_FRAMES = 32  # of one clip at a time
CLIPS_AHEAD, PARTS_AHEAD, BATCHES_AHEAD = 4, 32, 3
SECONDS_BETWEEN_SAVES = 2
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

    def extract(self, stored: Stored) -> Array:
        """Features without the cache."""
        parts = in_parts(range(len(stored.positions)), self.batch_size)
        frames = (self.extractor.prepared(stored.only(part)) for part in parts)
        return np.concatenate(list(map(self.extractor.frozen, frames)))

    def of_rows(
        self, manifest: Manifest, numbers: Sequence[int], progress: bool = True
    ) -> Iterator[tuple[Row, list[bytes]]]:
        """Each row with the keys of its frames, once all their features are in the cache."""
        keys_of: list[bytes] = []  # of each clip, joined
        under_way: set[bytes] = set()

        def read(number: int) -> tuple[Stored, list[bytes]]:
            stored = fetch(manifest, manifest[number])
            return stored, frame_keys(stored)

        def uncached() -> Iterator[tuple[Extractor, Stored, list[bytes]]]:
            with progress_bar(len(numbers), "features", "clip", progress) as shown:
                for stored, keys in ahead(read, numbers, CLIPS_AHEAD):
                    keys_of.append(b"".join(keys))
                    missing = [
                        n
                        for n, key in enumerate(keys)
                        if key not in under_way and not self._has(key)
                    ]
                    under_way.update(keys[place] for place in missing)
                    for part in in_parts(missing, DECODE_FRAMES):
                        yield self.extractor, stored.only(part), [keys[place] for place in part]
                    shown.update()

        # Reading, decoding and the network each have threads, and this one looks after the cache.
        decoded = ahead(lambda part: (part[2], part[0].prepared(part[1])), uncached(), PARTS_AHEAD)
        frames = (pair for keys, own in decoded for pair in zip(keys, own, strict=True))
        computed = ahead(
            self._computed, in_parts(frames, self.batch_size), BATCHES_AHEAD, threads=1
        )
        self._save(computed, under_way)
        for number, keys in zip(numbers, keys_of, strict=True):
            yield (
                manifest[number],
                [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)],
            )

    def load(self, keys: Iterable[bytes]) -> Array:
        """float16 [len(keys), ...]."""
        with self._database_errors():
            query = "SELECT shape, data FROM features WHERE key = ?"
            found = [self.database.execute(query, (key,)).fetchone() for key in keys]
        shape = np.frombuffer(found[0][0], "<i4")
        return np.frombuffer(b"".join(data for _, data in found), "<f2").reshape(-1, *shape)

    def _has(self, key: bytes) -> bool:
        with self._database_errors():
            return bool(
                self.database.execute("SELECT 1 FROM features WHERE key = ?", (key,)).fetchall()
            )

    def _computed(
        self, batch: list[tuple[bytes, torch.Tensor]]
    ) -> list[tuple[bytes, bytes, bytes]]:
        keys, frames = zip(*batch, strict=True)
        features = self.extractor.frozen(torch.stack(frames)).astype("<f2", copy=False)
        shape = np.array(features.shape[1:], "<i4").tobytes()
        return [(key, shape, row.tobytes()) for key, row in zip(keys, features, strict=True)]

    def _save(
        self, batches: Iterator[list[tuple[bytes, bytes, bytes]]], under_way: set[bytes]
    ) -> None:
        """Many batches at a time, since each commit waits for the disk."""
        while True:
            rows, due = [], time.monotonic() + SECONDS_BETWEEN_SAVES
            for batch in batches:
                rows += batch
                if time.monotonic() > due:
                    break
            if not rows:
                return
            with self._database_errors(), self.database:
                self.database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?, ?)", rows)
            self.computed += len(rows)
            under_way.difference_update(key for key, _, _ in rows)

    @contextmanager
    def _database_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise KfdsError(
                f"The feature cache {self.path} failed ({error}): make room, delete it, or set "
                "KFDS_DATA to another folder."
            ) from error
