"""Which of a dataset's clips a user has chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kfds.common.arrays import Array
from kfds.errors import InputError


def chosen_places(table: pa.Table, rows: Any) -> Array:
    """Their places among the rows of `table`."""
    if isinstance(rows, pc.Expression):
        try:
            rows = table.filter(rows)
        except pa.ArrowException as error:
            reason, columns = str(error).splitlines()[0][:100], ", ".join(table.column_names)
            raise InputError(f"The filter fails ({reason}). The columns are {columns}.") from error
    if isinstance(rows, pa.Table):
        rows = rows["key"]
    if isinstance(rows, pa.Array | pa.ChunkedArray) and pa.types.is_boolean(rows.type):
        rows = rows.fill_null(False)
    values = np.asarray(rows)
    if values.ndim == 1 and values.dtype == bool and len(values) == len(table):
        return np.flatnonzero(values)
    if values.ndim == 1 and (values.dtype.kind in "OU" or not len(values)):
        return _places_of(values.tolist(), table["key"].to_pylist())
    if (
        values.ndim == 1
        and values.dtype.kind in "iu"
        and 0 <= min(values) <= max(values) < len(table)
    ):
        return values
    raise InputError(
        f"Choose by an Arrow filter or table, by keys, by numbers below {len(table):,}, or by "
        "one true or false for each clip."
    )


def _places_of(wanted: Sequence[str], keys: list[str]) -> Array:
    places = {key: place for place, key in enumerate(keys)}
    try:
        return np.array([places[key] for key in wanted], int)
    except KeyError as error:
        raise InputError(f"None of these clips has the key {error}.") from None
