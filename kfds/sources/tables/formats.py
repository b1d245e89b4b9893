"""A table's file to sheets, by its extension."""

import csv
import datetime
import io
import json
from collections.abc import Callable, Collection
from typing import Any

from kfds.errors import InputError
from kfds.sources.files import filled_lines, read_bytes, read_text
from kfds.sources.labels import split_in_name
from kfds.sources.tables.delimited import find_header, read_delimited
from kfds.sources.tables.lists import read_list
from kfds.sources.tables.sheet import Sheet, text_of

TEXT = (".csv", ".tsv", ".txt", ".list", ".lst")
JSON = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TEXT, *JSON, *WORKBOOKS, ".parquet")


def read_sheets(
    location: str, named: Collection[str], exists: Callable[[str], bool]
) -> list[Sheet]:
    """`named` are the columns that the user has spoken of; `exists` finds a clip's path."""

    def from_text(text: str, name: str) -> Sheet:
        header = find_header(text, named)
        return read_delimited(text, name, header) if header else read_list(text, name, exists)

    lower = location.lower()
    if lower.endswith(JSON):
        return [_from_records(location, *_json_records(location))]
    if lower.endswith(".parquet"):
        return [_from_records(location, "row", list(enumerate(_parquet_records(location), 1)))]
    if not lower.endswith(WORKBOOKS):
        return [from_text(read_text(location), location)]
    texts = _workbook_as_text(location)
    # A sheet of notes has no header, and no split for a name.
    tables = [own for own, text in texts.items() if find_header(text, named) or split_in_name(own)]
    tables = tables or list(texts)
    sheets = [from_text(texts[title], f"{location}, sheet {title}") for title in tables]
    for sheet, title in zip(sheets, tables, strict=True):
        sheet.unit, sheet.title = "row", title if len(tables) > 1 else ""
    return sheets


def parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not JSON: {error}.") from error


def _json_records(location: str) -> tuple[str, list[tuple[int, Any]]]:
    """pandas and others write JSON Lines into files named .json too."""
    text = read_text(location)
    lines = list(filled_lines(text))
    one_per_line = all(line[0] + line[-1] == "{}" for _, line in lines[:2])
    if one_per_line and (len(lines) != 1 or not location.lower().endswith(".json")):
        return "line", [(n, parse_json(line, f"{location}, line {n},")) for n, line in lines]
    found = parse_json(text, location)
    if isinstance(found, dict):
        lists = [own for own in found.values() if own and isinstance(own, list)]
        lists = [own for own in lists if isinstance(own[0], dict)]
        found = lists[0] if len(lists) == 1 else None
    if not isinstance(found, list):
        raise InputError(f"{location} must hold one list of records, each of them a clip.")
    return "record", list(enumerate(found, 1))


def _parquet_records(location: str) -> list[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return list(pq.ParquetFile(pa.BufferReader(read_bytes(location))).read().to_pylist())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} is not a Parquet file: {error}.") from error


def _from_records(name: str, unit: str, records: list[tuple[int, Any]]) -> Sheet:
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{name}, {unit} {number}: a clip must be an object with fields.")
    records = [(number, _flattened(record)) for number, record in records]
    columns = list(dict.fromkeys(field for _, record in records for field in record))
    return Sheet(
        name,
        columns or ["path"],
        lambda: ((number, [*map(record.get, columns)]) for number, record in records if record),
        unit,
    )


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """An inner object's fields become columns such as segment.start, unless it is the metadata."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict) and name != "metadata":
            flat |= {f"{name}.{inner}": own for inner, own in value.items()}
        else:
            flat[name] = value
    return flat


def _workbook_as_text(location: str) -> dict[str, str]:
    """Each visible sheet as CSV, since it may have the same titles and empty rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(location)))
        sheets = {
            own.name: book.get_sheet_by_name(own.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for own in book.sheets_metadata
            if own.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise InputError(f"{location} is not a workbook: {error}.") from error
    texts = {}
    for title, rows in sheets.items():
        # Typed as 1:30, a spreadsheet means an hour and a half, whatever its user did.
        doubtful = not any((_seconds(cell) or 0) % 60 for row in rows for cell in row)
        text = io.StringIO()
        csv.writer(text).writerows([_as_typed(cell, doubtful) for cell in row] for row in rows)
        texts[title] = text.getvalue()
    return {title: text for title, text in texts.items() if text.strip()} or {"1": ""}


def _seconds(cell: Any) -> float | None:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    return round(cell.total_seconds(), 3) if isinstance(cell, datetime.timedelta) else None


def _as_typed(cell: Any, doubtful: bool) -> str:
    seconds = _seconds(cell)
    if seconds is None:
        return cell if isinstance(cell, str) else text_of(cell)
    clock = f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}"
    if doubtful and seconds:
        return f"{clock} (hours and minutes)"
    return f"{clock}:{seconds % 60:06.3f}".removesuffix(".000")
