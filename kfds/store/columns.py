"""Python values to Arrow columns. `pyarrow.array` would import pandas, where that is installed."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kfds.arrays import Array


def column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """For numbers, strings and lists of them. Any value may be None."""
    present = np.array([value is not None for value in values], bool)
    validity = None if present.all() else np.packbits(present, bitorder="little")
    children = None
    if pa.types.is_list(kind):
        lists = [value or () for value in values]
        parts: list[Any] = [_offsets(lists)]
        children = [column(list(chain.from_iterable(lists)), kind.value_type)]
    elif pa.types.is_string(kind):
        texts = [(value or "").encode() for value in values]
        parts = [_offsets(texts), b"".join(texts)]
    else:
        number = f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}"
        parts = [np.array(values if validity is None else [v or 0 for v in values], number)]
    buffers = [None if part is None else pa.py_buffer(part) for part in (validity, *parts)]
    return pa.Array.from_buffers(kind, len(values), buffers, children=children)


def _offsets(items: Sequence[Sequence[Any]]) -> Array:
    return np.cumsum([0, *map(len, items)], dtype=np.int32)
