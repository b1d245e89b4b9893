"""A table in any format, as named columns and rows of cells."""

import math
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from kfds.common.text import columns
from kfds.errors import InputError

NumberedRows = Iterator[tuple[int, list[Any]]]  # each with its line or number
PLACEHOLDERS = {
    *("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL"),
    *("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
}
WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,18})(\.0+)?")
NUMBER = re.compile(r"-?(?=\.?\d)[\d.,:;]+([eE][+-]?\d+)?")  # or a time
ROWS_SHOWN = 3
CHARACTERS_SHOWN = 30


@dataclass
class Sheet:
    name: str  # for messages: its file, and in a workbook its own name too
    columns: list[str]  # without a header, their numbers from 1
    rows: Callable[[], NumberedRows]  # a function, so that they need not all be in memory
    unit: str = "line"
    delimiter: str = ""  # of a text file
    has_header: bool = True
    title: str = ""  # of one among several in its file
    ignored: list[str] = field(default_factory=list)  # what else its file holds
    roles: dict[str, str] = field(default_factory=dict)  # that its form settles

    def refusal(self, doubt: str, *choices: tuple[str, Sequence[str]]) -> InputError:
        """Shows the first rows. A choice is a reading, and the --columns that ask for it."""
        width = len(self.columns)
        rows = [range(1, width + 1), *([self.columns] if self.has_header else [])]
        rows += [[*cells, *[""] * width][:width] for _, cells in islice(self.rows(), ROWS_SHOWN)]
        shown = columns(["", *(_short(cell) for cell in row)] for row in rows)
        options = [f"{reading}: {columns_option(pairs)}" for reading, pairs in choices]
        if self.title and self.unit == "row":
            options.append("If this sheet lists no clips, hide it.")
        return InputError("\n".join([f"{self.name}: {doubt}.", shown, *options]))


def columns_option(pairs: Sequence[str]) -> str:
    return shlex.join(["--columns", *pairs])


def text_of(cell: Any) -> str:
    """Cells of workbooks, JSON and Parquet have types. There, 3 is often stored as 3.0."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):  # pandas's empty cell
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def value_of(cell: Any) -> str:
    """What a cell says: a placeholder says nothing, and 2.0 is 2."""
    text = text_of(cell)
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return "" if text in PLACEHOLDERS else text


def _short(cell: Any) -> str:
    text = " ".join(text_of(cell)[: 2 * CHARACTERS_SHOWN].split())
    return text if len(text) <= CHARACTERS_SHOWN else f"{text[: CHARACTERS_SHOWN - 3]}..."
