"""Clips' looks, from their stored frames. It needs no torch."""

from collections.abc import Iterable

import cv2
import numpy as np

from kfds.arrays import Array, centres
from kfds.loading.stored import fetch
from kfds.sources.looks import SIDE, look_of
from kfds.store.manifest import Manifest

FRAMES_COMPARED = 3


def stored_looks(manifest: Manifest, numbers: Iterable[int]) -> Array:
    def look(number: int) -> Array:
        row = manifest[int(number)]
        frames = fetch(manifest, row, centres(len(row.frame_indices), FRAMES_COMPARED)).decode()
        small = [cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for frame in frames]
        return look_of(np.array(small))

    return np.array([look(number) for number in numbers])
