"""A table in any format, as named columns and rows of cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Rows = Iterator[tuple[int, list[Any]]]  # each with its line or number


@dataclass
class Sheet:
    name: str  # for messages: its file, and in a workbook its own name too
    columns: list[str]
    rows: Callable[[], Rows]  # may be gone through again, so that they need not all be in memory
    unit: str = "line"
    delimiter: str = ""  # of a text file
    # For a list without a header, whose columns are numbered from 1: those that its shape explains.
    roles: dict[str, str] | None = None
    title: str = ""  # of a sheet in a workbook of several


def text_of(cell: Any) -> str:
    """Cells of JSON and Parquet have types. There, a whole number is often stored as 3.0."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell != cell:  # NaN is pandas's empty cell
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
