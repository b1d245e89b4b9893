"""A table's file to sheets, by its extension."""

import datetime
import io
import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

from kfds.disk.footage import is_video
from kfds.errors import InputError
from kfds.sources.finding.files import filled_lines, read_bytes, read_text
from kfds.sources.labels import split_named
from kfds.sources.tables.grid import SAMPLED_ROWS, Clues, with_header
from kfds.sources.tables.headers import spelled
from kfds.sources.tables.nested import filed_by_video, unnested
from kfds.sources.tables.separators import grid_of
from kfds.sources.tables.sheet import Sheet, text_of
from kfds.sources.tables.subtitles import SUBTITLES
from kfds.sources.tables.times import TimeCell

TEXT = (".csv", ".tsv", ".txt", ".list", ".lst")
JSON = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TEXT, *JSON, *WORKBOOKS, *SUBTITLES, ".parquet")
MERGED_ROWS = re.compile(rb'number-rows-spanned="(?!1")')  # calamine does not see them in ods


def read_sheets(location: str, clues: Clues, encoding: str | None, per_video: bool) -> list[Sheet]:
    lower = location.lower()
    if lower.endswith(".parquet"):
        return [from_records(location, _parquet_records(location))]
    if lower.endswith(WORKBOOKS):
        return _workbook_sheets(location, clues)
    text = read_text(location, encoding)
    if lower.endswith(JSON):
        return _json_sheets(text, location, per_video)
    return [with_header(grid_of(text, location, clues), clues)]


def from_records(
    name: str, records: Sequence[Any], lines: Sequence[int] = (), nested: bool = False
) -> Sheet:
    """`lines` are the records' line numbers, where the file has a record on each line.

    If they may be `nested`, each of a record's annotations is a row.
    """
    unit, numbers = ("line", lines) if lines else ("record", range(1, len(records) + 1))
    rows = []
    for number, record in zip(numbers, records, strict=True):
        if not isinstance(record, Mapping):
            raise InputError(f"{name}, {unit} {number}: a clip must be an object with fields.")
        if record:
            rows += [
                (number, _flattened(row)) for row in (unnested(record) if nested else [record])
            ]
    columns = list(dict.fromkeys(field for _, row in rows for field in row)) or ["path"]
    return Sheet(name, columns, lambda: ((n, [*map(row.get, columns)]) for n, row in rows), unit)


def _flattened(record: Mapping[Any, Any]) -> dict[str, Any]:
    """An inner object's fields become columns such as segment.start, unless it is the metadata."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict) and name != "metadata":
            flat |= {f"{name}.{inner}": cell for inner, cell in value.items()}
        else:
            flat[str(name)] = value
    return flat


def parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not JSON: {error}.") from error


def _json_sheets(text: str, location: str, per_video: bool) -> list[Sheet]:
    """pandas and others write JSON Lines into files named .json too."""
    sheet_of = partial(from_records, nested=per_video)
    lines = {number: line.strip() for number, line in filled_lines(text)}
    one_per_line = all(line[0] + line[-1] == "{}" for line in islice(lines.values(), 2))
    if one_per_line and (len(lines) != 1 or not location.lower().endswith(".json")):
        records = [parse_json(line, f"{location}, line {n},") for n, line in lines.items()]
        return [sheet_of(location, records, list(lines))]
    found = parse_json(text, location)
    if isinstance(found, list):
        return [sheet_of(location, found)]
    if filed := filed_by_video(found):
        videos, other_members = filed
        sheet = from_records(location, videos, nested=True)
        sheet.ignored += [f"member {name}" for name in other_members]
        return [sheet]
    members = found if isinstance(found, dict) else {}
    lists = {name: value for name, value in members.items() if value and isinstance(value, list)}
    tables = [name for name, value in lists.items() if isinstance(value[0], dict)]
    splits = [name for name in members if split_named(name) and members[name]]
    if not tables or (tables != splits and (splits or len(tables) > 1)):
        raise InputError(
            f"{location} must hold one list of records, such a list for each split, or a record "
            "under each video's name. For any other form, give kfds.build the rows from Python."
        )
    sheets = [sheet_of(f"{location}, member {name}", lists[name]) for name in tables]
    for sheet, name in zip(sheets, splits, strict=False):
        sheet.title = name
    sheets[0].ignored += [f"member {name}" for name in members if name not in tables]
    return sheets


def _parquet_records(location: str) -> list[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return list(pq.ParquetFile(pa.BufferReader(read_bytes(location))).read().to_pylist())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} is not a Parquet file: {error}.") from error


def _workbook_sheets(location: str, clues: Clues) -> list[Sheet]:
    """Those that are visible and are tables of clips. The others are named as ignored."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = read_bytes(location)
    is_ods = location.lower().endswith(".ods")
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        grids = {name: _filled_rows(book, name, not is_ods) for name in book.sheet_names}
        if is_ods and MERGED_ROWS.search(ZipFile(io.BytesIO(data)).read("content.xml")):
            raise InputError(
                f"{location} has merged rows, which kfds reads only in xlsx: save it so."
            )
    except (CalamineError, BadZipFile, KeyError) as error:
        raise InputError(f"{location} is not a workbook: {error}.") from error
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if not shown:
        raise InputError(f"{location} has no visible sheet.")
    titles = [title for title in shown if _lists_clips(grids[title], clues)] or shown[:1]
    sheets = []
    for title in titles:
        grid = Sheet(f"{location}, sheet {title}", [], partial(iter, grids[title]), "row")
        grid.title = title if len(titles) > 1 else ""
        sheets.append(with_header(grid, clues))
    sheets[0].ignored += [f"sheet {name}" for name in grids if grids[name] and name not in titles]
    return sheets


def _lists_clips(rows: list[tuple[int, list[str]]], clues: Clues) -> bool:
    """By a header with a column of paths, or by its rows. A count or a remark is no path."""
    clips = 0
    sample = [cells for _, cells in rows[:SAMPLED_ROWS]]
    for cells in sample:
        score = clues.header_score(cells)
        if score and (score.has_given or spelled("path", cells)):
            return True
        paths = [*cells[:1], *(cell for cell in cells[1:] if not cell.isdecimal())]
        clips += clues.names_a_source(paths) or any(is_video(p) and " " not in p for p in paths)
    return 2 * clips >= len(sample) > 0


def _filled_rows(book: Any, title: str, merged: bool) -> list[tuple[int, list[str]]]:
    """As text, the way that the sheet would be saved as CSV."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=merged)
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_as_typed, row)) for row in values]
    if merged:
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            for cells in rows[top : bottom + 1]:
                cells[left : right + 1] = rows[top][left : left + 1] * len(cells[left : right + 1])
    return [(number, cells) for number, cells in enumerate(rows, 1) if "".join(cells).strip()]


def _as_typed(cell: Any) -> str:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta):
        return TimeCell.of(cell.total_seconds())
    # An error cell, such as #N/A, has its text in `value`.
    return cell if isinstance(cell, str) else text_of(getattr(cell, "value", cell))
