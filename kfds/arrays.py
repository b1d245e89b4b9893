"""Array types, and the one way in which kfds cuts a sequence into equal parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[np.uint8]


def centres(length: int, count: int) -> list[int]:
    """The centre of each of `count` equal parts of `range(length)`; repeats if count > length."""
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def parts(length: int, count: int) -> list[range]:
    """`count` consecutive, equal parts of `range(length)`; they repeat if count > length."""
    if count > length:
        return [range(index, index + 1) for index in centres(length, count)]
    return [range(part * length // count, (part + 1) * length // count) for part in range(count)]
