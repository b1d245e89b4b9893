"""A text file's lines to cells, by the separator that its header or its paths bear out."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, zip_longest

from kfds.disk.footage import VIDEO_EXTENSIONS, is_video
from kfds.errors import InputError
from kfds.sources.finding.files import filled_lines
from kfds.sources.labels import SPLIT_NAMES
from kfds.sources.tables.grid import SAMPLED_ROWS, TITLE_ROWS, Clues
from kfds.sources.tables.sheet import NUMBER, NumberedRows, Sheet

DELIMITERS = "\t;,|"
MAX_CELL_CHARACTERS = 1 << 24
MAX_CELLS_AFTER_SPACED_PATH = 6
VIDEO_FIRST = re.compile(rf'"?(.*?\.(?:{VIDEO_EXTENSIONS}))"?(\s.*)?', re.IGNORECASE)
QUOTED_OR_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')

Splitter = Callable[[str], list[str]]


def grid_of(text: str, name: str, clues: Clues) -> Sheet:
    """All of its rows, with titles and header. Its delimiter is a space for any run of them."""
    top = [line for _, line in islice(filled_lines(text), TITLE_ROWS)]
    scores = {
        delimiter: score
        for line in top
        for delimiter in DELIMITERS
        if len(cells := cells_of(line, delimiter)) > 1 and (score := clues.header_score(cells))
    }
    if scores:
        delimiter = max(scores, key=scores.__getitem__)
        return Sheet(name, [], partial(_records, text, name, delimiter), delimiter=delimiter)
    lines = dict(filled_lines(text))
    # A comment needs the space, since some file names begin with #.
    comments = [number for number, line in lines.items() if line.startswith("# ")]
    for number in comments:
        del lines[number]
    delimiter, split = _splitter(list(lines.values())[-SAMPLED_ROWS:], clues)
    if delimiter == " ":
        rows = [(number, split(line)) for number, line in lines.items()]
        _join_spaced_labels([cells for _, cells in rows], clues)
    else:
        rows = [row for row in _records(text, name, delimiter) if row[0] in lines]
    ignored = [f"line {number}" for number in comments]
    return Sheet(name, [], lambda: iter(rows), delimiter=delimiter, ignored=ignored)


def cells_of(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in _next_row(reader) or []]


def _splitter(sample: list[str], clues: Clues) -> tuple[str, Splitter]:
    """The one that finds the most paths. Those that give a column of videos' names go first."""
    splitters: list[tuple[str, Splitter]] = [
        (delimiter, partial(cells_of, delimiter=delimiter))
        for delimiter in DELIMITERS
        if 2 * sum(delimiter in line for line in sample) >= len(sample)
    ]
    splitters += [(" ", _after_video), (" ", _words)]
    splitters += [(" ", partial(_last_words, n)) for n in range(MAX_CELLS_AFTER_SPACED_PATH + 1)]

    def most_in_a_column(holds: Callable[[str], bool], split: Splitter) -> int:
        columns = zip_longest(*map(split, sample), fillvalue="")
        return max((sum(map(holds, filter(None, column))) for column in columns), default=0)

    filmed = [s for s in splitters if 2 * most_in_a_column(is_video, s[1]) > len(sample)]
    splitters = filmed or splitters
    (delimiter, first), *others = splitters
    if all(split(line) == first(line) for line in sample for _, split in others):
        return delimiter, first  # they all agree, so the paths need not be searched for
    return max(splitters, key=lambda splitter: most_in_a_column(clues.exists, splitter[1]))


def _words(line: str) -> list[str]:
    return [quoted or word for quoted, word in QUOTED_OR_WORD.findall(line)]


def _after_video(line: str) -> list[str]:
    found = VIDEO_FIRST.fullmatch(line)
    return [found[1], *_words(found[2] or "")] if found else _words(line)


def _last_words(count: int, line: str) -> list[str]:
    return line.rsplit(None, count)


def _join_spaced_labels(rows: list[list[str]], clues: Clues) -> None:
    """Words after the path are one label, if their number varies. Else they may be columns."""
    header = next((cells for cells in rows[:TITLE_ROWS] if clues.header_score(cells)), [])
    clips = [cells for cells in rows if is_video(cells[0]) or clues.exists(cells[0])]
    widths = {len(cells) for cells in (*clips, header) if cells}
    ends_in_split = all(cells[-1].lower() in SPLIT_NAMES for cells in clips)
    if len(widths) > 1 and len(header) <= 2 and not ends_in_split:
        for cells in rows:
            if len(cells) > 2 and not any(map(NUMBER.fullmatch, cells[1:])):
                cells[1:] = [" ".join(cells[1:])]


def _records(text: str, name: str, delimiter: str) -> NumberedRows:
    """As the csv module reads them, so that a quoted cell may have several lines."""
    is_spaced = f'{delimiter} "' in text
    lines = io.StringIO(text.replace("\x1a", ""), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    line = 1
    try:
        while (cells := _next_row(reader)) is not None:
            if "".join(cells).strip() and not cells[0].startswith("```"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: check the quotes, and that no cell is over "
            f"{MAX_CELL_CHARACTERS:,} characters ({error})."
        ) from error


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """The csv module's limit is the whole process's, so it is ours only while a row is read."""
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)
