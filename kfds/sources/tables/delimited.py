"""Tables with a header, as spreadsheets save them."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from kfds.errors import InputError
from kfds.footage import is_video
from kfds.sources.tables.headers import meaning
from kfds.sources.tables.sheet import Rows, Sheet

DELIMITERS = ",;\t|"
TITLE_ROWS = 50  # how far down the header may be
MAX_CELL_CHARACTERS = 1 << 24


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]


def find_header(text: str, named: Collection[str]) -> Header | None:
    """`named` are the columns that the user has spoken of, in lower case."""
    best, best_score, widest = None, (0, 0), 0
    for number, line in enumerate(islice(io.StringIO(text, newline=""), TITLE_ROWS), 1):
        splits = (Header(number, delimiter, cells_of(line, delimiter)) for delimiter in DELIMITERS)
        readings = sorted(splits, key=lambda header: -len(header.cells))
        for header in readings:
            cells = [cell.lower() for cell in header.cells if cell]
            if "path" in cells and not any(map(is_video, cells)):
                return header
            known = sum(cell in named or meaning(cell) is not None for cell in cells)
            # One such word may be a label in a list, or a title above it.
            plain = len(cells) > widest and not any(cell.isdecimal() for cell in cells)
            fits = (known > 1 or (known and plain)) and not any(map(is_video, cells))
            if fits and (known, len(cells)) > best_score:
                best, best_score = header, (known, len(cells))
        widest = max(widest, sum(map(bool, readings[0].cells)))
    return best


def read_delimited(text: str, name: str, header: Header) -> Sheet:
    cells = [cell.lower() for cell in header.cells]
    for cell in filter(None, cells):
        if cells.count(cell) > 1:
            raise InputError(f"{name}, line {header.line}: two columns are named {cell}.")

    def rows() -> Rows:
        """Without empty rows and repeated headers."""
        lines = io.StringIO(text, newline="")
        spaced = f"{header.delimiter} " in list(islice(lines, header.line))[-1]
        reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=spaced, strict=True)
        line, (place, word) = header.line + 1, next(own for own in enumerate(cells) if own[1])
        try:
            while (row := _next_row(reader)) is not None:
                repeated = len(row) > place and row[place].strip("\ufeff ").lower() == word
                if repeated:
                    bare = [cell.strip("\ufeff ").lower() for cell in row]
                    repeated = list(filter(None, bare)) == list(filter(None, cells))
                if not repeated and "".join(row).replace("\x1a", "").strip():
                    yield line, row
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            cause = f"check the quotes ({error})"
            if "limit" in str(error):
                cause = f"a cell is over {MAX_CELL_CHARACTERS:,} characters, or a quote is open"
            raise InputError(f"{name}, line {line}: {cause}.") from error

    return Sheet(name, header.cells, rows, delimiter=header.delimiter)


def cells_of(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in _next_row(reader) or []]


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """The csv module's limit is the whole process's, so it is ours only while a row is read."""
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)
