"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from kfds.errors import InputError

DELIMITERS = ",;\t|"
TITLE_ROWS = 50  # how far down the header may be
MAX_CELL_CHARACTERS = 1 << 24


class Sheet:
    """The rows under the first line that has a `path` column."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.lines = io.StringIO(text, newline="")
        for number, line in enumerate(islice(self.lines, TITLE_ROWS), 1):
            splits = [(_cells(line, delimiter), delimiter) for delimiter in DELIMITERS]
            headers = [split for split in splits if "path" in map(str.lower, split[0])]
            if headers:
                cells, self.delimiter = max(headers, key=lambda header: len(header[0]))
                self.header_line = number
                self.spaced = f"{self.delimiter} " in line
                break
        else:
            raise InputError(f"{name} needs a header row with a column named path.")
        self.cells = [cell.lower() for cell in cells]
        self.columns = [cell or f"column_{number}" for number, cell in enumerate(cells, 1)]
        for cell in filter(None, self.cells):
            if self.cells.count(cell) > 1:
                raise InputError(f"{name}, line {self.header_line}: two columns are named {cell}.")

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """(line number, cells) without empty rows and repeated headers."""
        reader = csv.reader(
            self.lines, delimiter=self.delimiter, skipinitialspace=self.spaced, strict=True
        )
        line, path = self.header_line + 1, self.cells.index("path")
        try:
            while (cells := _next_row(reader)) is not None:
                repeated = len(cells) > path and cells[path].strip("\ufeff ").lower() == "path"
                if not repeated and "".join(cells).replace("\x1a", "").strip():
                    yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            cause = f"check the quotes ({error})"
            if "limit" in str(error):
                cause = f"a cell is over {MAX_CELL_CHARACTERS:,} characters, or a quote is open"
            raise InputError(f"{self.name}, line {line}: {cause}.") from error


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """The csv module's limit is the whole process's, so it is ours only while a row is read."""
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in _next_row(reader) or []]


TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}(?:\.\d*)?|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.I
)


def parse_seconds(text: str, decimal_comma: bool) -> float:
    """Seconds, m:ss or h:mm:ss. `decimal_comma` says which mark this table is known to use."""
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}" if decimal_comma else r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text!r} may have a decimal mark or a thousands mark")
    match = TIME.fullmatch(text.replace(",", "."))
    if not match:
        raise ValueError(f"{text!r} is not seconds or h:mm:ss")
    hours, minutes, seconds = match[1], match[2], float(match[3] + (match[4] or ""))
    if (minutes and seconds >= 60) or (hours and int(minutes) >= 60):
        raise ValueError(f"{text!r} has 60 or more minutes or seconds")
    return int(hours or 0) * 3600 + int(minutes or 0) * 60 + seconds
