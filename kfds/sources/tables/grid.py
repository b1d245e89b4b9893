"""Which rows of a text file or a workbook are titles, which is the header, and which are data."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import NamedTuple

from kfds.disk.footage import is_video
from kfds.errors import InputError
from kfds.sources.tables.headers import meaning
from kfds.sources.tables.sheet import NUMBER, NumberedRows, Sheet

TITLE_ROWS = 50  # how far down the header may be
SAMPLED_ROWS = 200


class HeaderScore(NamedTuple):
    """The row with the greatest is the header."""

    has_given: bool  # it names the path, or a column that --columns or a recipe speaks of
    known_words: int
    words: int


@dataclass(frozen=True)
class Clues:
    """What is known of a table before it is read."""

    given: Collection[str]  # the columns that --columns or a recipe speaks of, in lower case
    exists: Callable[[str], bool]  # whether a path leads to a source

    def header_score(self, cells: list[str]) -> HeaderScore | None:
        """None unless the row is plainly a header. One known word may be a label, or a title."""
        words = {cell.strip().lower() for cell in cells} - {""}
        numbers = {word for word in words if NUMBER.fullmatch(word)}
        given = {word for word in words - numbers if word in self.given or word == "path"}
        known = given | {word for word in words if meaning(word)}
        if any(map(is_video, words)) or not (len(known) > 1 or (given and not numbers)):
            return None
        return HeaderScore(bool(given), len(known), len(words))

    def names_a_source(self, cells: list[str]) -> bool:
        return any(self.exists(cell.strip()) for cell in cells if cell.strip())

    def is_clip(self, cells: list[str], width: int) -> bool:
        """A lone cell that ends in a video's name may be a title, if no such video is found."""
        return (len(cells) >= width and any(map(is_video, cells))) or self.names_a_source(cells)


def with_header(grid: Sheet, clues: Clues) -> Sheet:
    """`grid` has no columns yet, and its rows are all that are not empty."""
    top = list(islice(grid.rows(), TITLE_ROWS + SAMPLED_ROWS))
    rows = [_trimmed(cells) for _, cells in top]
    scores = [clues.header_score(cells) or () for cells in rows[:TITLE_ROWS]]
    if any(scores):
        header_at = scores.index(max(scores))
        # A title is a row that cannot be data. Sorting a table may have put data above its header.
        above = (
            n
            for n, cells in enumerate(rows[:header_at])
            if clues.is_clip(cells, len(rows[header_at]))
        )
        start = next(above, header_at + 1)
        header = rows[header_at]
    else:
        start, header = _data_start(grid, rows, clues)
    titles = [f"{grid.unit} {top[n][0]}" for n in range(start) if rows[n] is not header]

    def data() -> NumberedRows:
        below = islice(grid.rows(), start, None)
        return (row for row in below if not (header and _repeats(row[1], header)))

    # A delimiter in a cell that has no quotes gives a row too many cells, which is not a column.
    widest = max(map(len, rows[start:]), default=1)
    as_written = next(
        (cells for (_, cells), row in zip(top, rows, strict=True) if row is header), []
    )
    # R and pandas may leave the rows' own numbers without a header.
    is_numbered = all(len(row) == len(header) + 1 and row[0].isdecimal() for row in rows[start:])
    names = ["", *header] if rows[start:] and is_numbered else header
    width = max(len(as_written), len(names)) if header and grid.delimiter else widest
    names = _distinct([*names, *[""] * (width - len(names))])
    columns = names if header else [str(number + 1) for number in range(width)]
    return replace(
        grid, columns=columns, rows=data, has_header=bool(header), ignored=titles + grid.ignored
    )


def _data_start(grid: Sheet, rows: list[list[str]], clues: Clues) -> tuple[int, list[str]]:
    """Where no row is plainly a header: the first row of data, and any header above it."""
    if not rows:
        return 0, []
    usual = Counter(map(_shape, reversed(rows))).most_common(1)[0][0]
    data = (
        number
        for number, cells in enumerate(rows)
        if (_shape(cells) == usual and not cells[0].startswith("# ")) or clues.is_clip(cells, 1)
    )
    start = next(data, 0)
    if start >= TITLE_ROWS:
        raise InputError(f"{grid.name} has no header row or clip in its first {TITLE_ROWS} rows.")
    if set(usual) <= {"text", ""}:  # then a header has the shape of the data
        seen = Counter(pair for cells in rows[start:] for pair in enumerate(cells))
        strange = takewhile(
            lambda n: (
                all(seen[pair] == 1 for pair in enumerate(rows[n]))
                and not clues.is_clip(rows[n], 1)
            ),
            range(start, len(rows) - 1),
        )
        # The first with a known header word, else the first of all.
        number = min(strange, key=lambda n: not any(map(meaning, rows[n])), default=None)
        if number is not None:
            row = rows[number]
            if any(map(meaning, row)) and (grid.delimiter != " " or len(row) == 1):
                return number + 1, row
            if len(row) > 1:
                _ask_if_header(grid, row, rows[number + 1 :], clues)
    above = rows[start - 1] if start else []
    if grid.delimiter == " ":  # spaces cut a title into words, so it may look like a header
        if len(above) == len(usual) > 1 and any(map(meaning, above)):
            _ask_if_header(grid, above, rows[start:], clues)
        return start, []
    # A merged title is the same in every cell.
    return start, above if len(above) >= len(usual) and len(set(above) - {""}) > 1 else []


def _ask_if_header(grid: Sheet, row: list[str], below: list[list[str]], clues: Clues) -> None:
    """Refuse the table, unless columns were given by number: then the row is no header."""
    if not any(map(str.isdecimal, clues.given)):
        found = (n for cells in below for n, cell in enumerate(cells) if clues.is_clip([cell], 1))
        place = min(next(found, 0), len(row) - 1)
        raise replace(grid, columns=row, has_header=False).refusal(
            f"the row of {row[0]!r} may be a header, a clip that is not found, or a title, which "
            "needs '# ' before it",
            ("If it is a header", [f"path={row[place]}"]),
            ("If it is not", [f"path={place + 1}"]),
        )


def _shape(cells: list[str]) -> tuple[str, ...]:
    return tuple(
        "video" if is_video(cell) else "number" if NUMBER.fullmatch(cell) else cell and "text"
        for cell in cells
    )


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip().strip("\ufeff") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Whether a row repeats the header, as where files were joined."""
    if cells[0].strip("\ufeff ").lower() != header[0].lower():  # quick, and settles most rows
        return False
    return [cell.lower() for cell in _trimmed(cells)] == [name.lower() for name in header]


def _distinct(header: list[str]) -> list[str]:
    seen = Counter[str]()
    names = []
    for name in header:
        seen[name.lower()] += 1
        names.append(f"{name} ({seen[name.lower()]})" if name and seen[name.lower()] > 1 else name)
    return names
