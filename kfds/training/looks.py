"""Clips' looks, from their stored frames. It needs no torch."""

from collections.abc import Iterable

import cv2
import numpy as np

from kfds.common.arrays import Array, Pixels, centres
from kfds.loading.stored import fetch
from kfds.splits.looks import SIDE, look_of
from kfds.store.manifest import Manifest
from kfds.store.row import Row

FRAMES_COMPARED = 3


def spread_frames(manifest: Manifest, row: Row, count: int) -> Pixels:
    return fetch(manifest, row, centres(len(row.frame_indices), count)).decode()


def stored_looks(manifest: Manifest, numbers: Iterable[int]) -> Array:
    def look(number: int) -> Array:
        frames = spread_frames(manifest, manifest[int(number)], FRAMES_COMPARED)
        small = [cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for frame in frames]
        return look_of(np.array(small))

    return np.array([look(number) for number in numbers])
