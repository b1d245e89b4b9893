"""Python values to Arrow columns. `pyarrow.array` would import pandas, where that is installed."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any, get_args, get_origin

import numpy as np
import pyarrow as pa
from msgspec import Struct, structs

from kfds.common.arrays import Array


def arrow_type(hint: Any) -> pa.DataType:
    """For the annotation of one of Row's fields."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (list, tuple):
        return pa.list_(arrow_type(arguments[0]))
    if origin is Annotated:
        return pa.type_for_alias(arguments[1])
    if origin is not None:  # something or None
        return arrow_type(arguments[0])
    if issubclass(hint, Struct):
        return pa.struct({field.name: arrow_type(field.type) for field in structs.fields(hint)})
    return {str: pa.string, bytes: pa.binary, int: pa.int32, float: pa.float64, bool: pa.bool_}[
        hint
    ]()


def column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """For the types that `arrow_type` gives. Any value may be None."""
    present = np.array([value is not None for value in values], bool)
    validity = None if present.all() else np.packbits(present, bitorder="little")
    children = None
    if pa.types.is_list(kind):
        lists = [value or () for value in values]
        parts: list[Any] = [_offsets(lists)]
        children = [column(list(chain.from_iterable(lists)), kind.value_type)]
    elif pa.types.is_struct(kind):
        parts = []
        children = [column([getattr(v, field.name) for v in values], field.type) for field in kind]
    elif pa.types.is_boolean(kind):
        parts = [np.packbits(np.array(values, bool), bitorder="little")]
    elif kind in (pa.string(), pa.binary()):
        texts = [value.encode() if isinstance(value, str) else value or b"" for value in values]
        parts = [_offsets(texts), b"".join(texts)]
    else:
        letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
        number = f"{letter}{kind.byte_width}"
        parts = [np.array(values if validity is None else [v or 0 for v in values], number)]
    buffers = [None if part is None else pa.py_buffer(part) for part in (validity, *parts)]
    return pa.Array.from_buffers(kind, len(values), buffers, children=children)


def _offsets(items: Sequence[Sequence[Any]]) -> Array:
    return np.cumsum([0, *map(len, items)], dtype=np.int32)
