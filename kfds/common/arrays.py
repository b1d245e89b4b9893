"""Array types, and small helpers for sequences and mapped arrays."""

import mmap
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[np.uint8]
Item = TypeVar("Item")


def centres(length: int, count: int) -> list[int]:
    """The centre of each of `count` equal parts of `range(length)`; repeats if count > length."""
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def parts(length: int, count: int) -> list[range]:
    """`count` consecutive, equal parts of `range(length)`; they repeat if count > length."""
    if count > length:
        return [range(index, index + 1) for index in centres(length, count)]
    return [range(part * length // count, (part + 1) * length // count) for part in range(count)]


def in_parts(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of `size` items; the last may be shorter."""
    left = iter(items)
    while part := list(islice(left, size)):
        yield part


def runs_of(flags: Array) -> Array:
    """[runs, 2]: where each run of true values starts and stops."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def unit(features: Array) -> Array:
    """float32, of unit length along the last axis."""
    features = features.astype(np.float32)
    return np.asarray(features / (np.linalg.norm(features, axis=-1, keepdims=True) + 1e-12))


def release_pages(mapping: mmap.mmap | None) -> None:
    """Hand back the pages of a mapped file that have been read; they return when needed."""
    if mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)
