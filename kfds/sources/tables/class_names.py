"""--class-names: a file with a name on each line, with or without its number."""

import re
from typing import TypeVar

from kfds.errors import InputError
from kfds.sources.clip import folded, normal
from kfds.sources.files import filled_lines, read_text
from kfds.sources.tables.delimited import DELIMITERS, cells_of
from kfds.sources.tables.formats import parse_json
from kfds.sources.tables.headers import meaning

NUMBER = re.compile(r"[0-9]{1,9}(\.0+)?")
NUMBER_FIRST = re.compile(r"([0-9]{1,9})[:.]?\s+(.+)")
HEADING = re.compile(r"((label|class|action|category)(s|es)?)?[ _]?(names?)?", re.IGNORECASE)

Numbered = list[tuple[int, str]]
Line = TypeVar("Line")


def read_class_names(location: str) -> dict[int, str]:
    """By the number that lists use for each, in that order."""
    text = read_text(location)
    found = _from_json(text, location) if location.lower().endswith(".json") else _from_lines(text)
    names = {number: normal(name.strip()) for number, name in sorted(found)}
    if not names or not all(names.values()):
        raise InputError(
            f"{location} must hold class names, one on each line: all with numbers, or none."
        )
    seen: set[int | str] = set()
    for number, name in found:
        if twice := {number, folded(name)} & seen:
            raise InputError(f"{location} lists {twice.pop()!r} twice.")
        seen |= {number, folded(name)}
    return names


def _from_json(text: str, location: str) -> Numbered:
    found = parse_json(text, location)
    if isinstance(found, list) and all(isinstance(name, str) for name in found):
        return list(enumerate(found))
    pairs = [(key, str(value)) for key, value in found.items()] if isinstance(found, dict) else []
    for own in (pairs, [pair[::-1] for pair in pairs]):
        if all(NUMBER.fullmatch(number) for number, _ in own):
            return [(int(float(number)), name) for number, name in own]
    return []


def _from_lines(text: str) -> Numbered:
    lines = [line for _, line in filled_lines(text) if not line.startswith(("# ", "sep="))]
    for delimiter in DELIMITERS:
        if found := _from_table([cells_of(line, delimiter) for line in lines]):
            return found
    if pairs := _after_titles([NUMBER_FIRST.fullmatch(line) for line in lines]):
        return [(int(pair[1]), pair[2]) for pair in pairs]
    # Read as plain names, the rows of a damaged table would shift the numbers.
    if 2 * sum(bool(re.match(r"[0-9]+[,;\t|]", line)) for line in lines) >= len(lines):
        return []
    names = [_unquoted(line.rstrip(DELIMITERS)) for line in lines]
    return list(enumerate(names[1:] if names and HEADING.fullmatch(names[0]) else names))


def _from_table(rows: list[list[str]]) -> Numbered:
    for column, cell in enumerate(rows[-1] if rows and sum(map(bool, rows[-1])) > 1 else ()):
        numbered = [
            row if NUMBER.fullmatch("".join(row[column : column + 1])) else None for row in rows
        ]
        if NUMBER.fullmatch(cell) and (own := _after_titles(numbered)):
            header = rows[-len(own) - 1] if len(own) < len(rows) else []
            worded = [at for at, cell in enumerate(own[-1]) if cell and at != column]
            named = [at for at in worded if at < len(header) and meaning(header[at])]
            at = (named or worded)[0]
            return [(int(float(row[column])), "".join(row[at : at + 1])) for row in own]
    return []


def _after_titles(lines: list[Line | None]) -> list[Line]:
    """The lines that are not None, if they come last, and are most."""
    found = [line for line in lines if line is not None]
    return found if 2 * len(found) >= len(lines) and None not in lines[-len(found) :] else []


def _unquoted(line: str) -> str:
    return cells_of(line, "\t")[0] if line.startswith('"') else line
