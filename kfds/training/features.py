"""Backbone features, computed once per distinct frame and kept on disk.

A frame is known by its stored bytes, which are the same whichever method chose it. So runs, folds
and methods share the cache.
"""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import msgspec
import numpy as np
import torch

from kfds.common.arrays import Array, in_parts
from kfds.common.progress_bar import progress_bar
from kfds.common.text import slug
from kfds.common.threads import ahead
from kfds.disk.cache import Cache, pack_arrays, unpack_arrays
from kfds.loading.stored import Stored, fetch
from kfds.networks.backbone import Backbone
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.extractor import Extractor

CACHE_VERSION = 2  # raise it when the way from stored bytes to features changes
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
        self.cache = Cache(f"features/{slug(backbone.name)}-{identity}")
        self.folder = self.cache.path.parent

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
                        if key not in under_way and key not in self.cache
                    ]
                    under_way.update(keys[place] for place in missing)
                    for part in in_parts(missing, DECODE_FRAMES):
                        yield self.extractor, stored.only(part), [keys[place] for place in part]
                    shown.update()

        def prepared(
            part: tuple[Extractor, Stored, list[bytes]],
        ) -> list[tuple[bytes, torch.Tensor]]:
            extractor, stored, keys = part
            return list(zip(keys, extractor.prepared(stored), strict=True))

        # Reading, decoding and the network each have threads, and this one looks after the cache.
        frames = chain.from_iterable(ahead(prepared, uncached(), PARTS_AHEAD))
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
        return np.concatenate([unpack_arrays(self.cache.get(key) or b"") for key in keys])

    def _computed(self, batch: list[tuple[bytes, torch.Tensor]]) -> list[tuple[bytes, bytes]]:
        keys, frames = zip(*batch, strict=True)
        features = self.extractor.frozen(torch.stack(frames))
        return [(key, pack_arrays([row])) for key, row in zip(keys, features, strict=True)]

    def _save(self, batches: Iterator[list[tuple[bytes, bytes]]], under_way: set[bytes]) -> None:
        while True:
            entries, due = [], time.monotonic() + SECONDS_BETWEEN_SAVES
            for batch in batches:
                entries += batch
                if time.monotonic() > due:
                    break
            if not entries:
                return
            self.cache.put(entries)
            self.computed += len(entries)
            under_way.difference_update(key for key, _ in entries)
