"""--class-names: a file with a name on each line, with or without its number."""

import os
import re
from typing import Any

import yaml

from kfds.clips.names import folded, normal
from kfds.common.text import printable
from kfds.errors import InputError
from kfds.sources.finding.files import filled_lines, read_text
from kfds.sources.labels import ClassList
from kfds.sources.tables.formats import parse_json
from kfds.sources.tables.separators import DELIMITERS, cells_of
from kfds.sources.tables.sheet import WHOLE_NUMBER, value_of

NUMBER_FIRST = re.compile(r"(-?[0-9]{1,9})(?:\s*[:.=)-]\s*|\s+)(.+)")
NUMBER_LAST = re.compile(r"(.+?)(?:\s*[:=]\s*|\s+)(-?[0-9]{1,9})")
HEADING = re.compile(r"(labels?|class(es)?|categor(y|ies)|actions?)?[ _]?(names?)?:?", re.I)
MAY_BE_CLASSES = ("action", "category")  # although they are worded as headings
NAME_COLUMN = re.compile(r"(label|class|action|category)?[ _]?(name|key)?", re.I)
NUMBER_COLUMN = re.compile(r"(label|class|action|category)?[ _]?(id|idx|index|number)?", re.I)

Numbered = list[tuple[int, str]]


def read_class_names(location: str, encoding: str | None = None) -> ClassList:
    text = read_text(location, encoding)
    is_unnumbered = False
    if location.lower().endswith(".json"):
        found = _from_data(parse_json(text, location))
    elif location.lower().endswith((".yaml", ".yml")):
        try:
            found = _from_data(yaml.load(text, yaml.BaseLoader))  # in which `no` stays a word
        except yaml.YAMLError as error:
            raise InputError(f"{location} is not YAML: {' '.join(str(error).split())}.") from error
    else:
        lines = [line for _, line in filled_lines(text) if not line.startswith(("# ", "sep="))]
        found, is_unnumbered = _from_lines(lines)
    names = {number: normal(name.strip()) for number, name in sorted(found)}
    if not names or not all(names.values()):
        raise InputError(
            f"{location} is no plain list of classes. Write a name on each line, or a number and "
            'a name, as in "0 cat"; or write a JSON list of the names.'
        )
    seen: set[int | str] = set()
    for number, name in found:
        if twice := {number, folded(name)} & seen:
            raise InputError(f"{location} lists {twice.pop()!r} twice.")
        seen |= {number, folded(name)}
    return ClassList(printable(os.path.basename(location)), names, is_unnumbered)


def _from_data(data: Any) -> Numbered:
    """A list, or names by their numbers, or the reverse; perhaps under `names`, as YOLO has it."""
    if isinstance(data, dict) and isinstance(data.get("names"), list | dict):
        data = data["names"]
    if isinstance(data, list):
        return list(enumerate(data)) if all(isinstance(name, str) for name in data) else []
    pairs = [(key, str(value)) for key, value in data.items()] if isinstance(data, dict) else []
    return _numbered(pairs) or _numbered([(number, name) for name, number in pairs])


def _from_lines(lines: list[str]) -> tuple[Numbered, bool]:
    """The classes, and whether the first may be a heading. Ambiguous lines give no classes."""
    for delimiter in DELIMITERS:
        rows = [cells_of(line.rstrip(delimiter), delimiter) for line in lines]
        if body := _below_titles(
            [r if len(r) > 1 and any(map(_is_number, r)) else None for r in rows]
        ):
            return _from_table(rows[-len(body) - 1] if len(body) < len(rows) else [], body), False
    lines = [_unquoted(line.strip().rstrip(DELIMITERS)) for line in lines]
    if pairs := _below_titles(list(map(NUMBER_FIRST.fullmatch, lines))):
        return [(int(pair[1]), pair[2]) for pair in pairs], False
    pairs = _below_titles(list(map(NUMBER_LAST.fullmatch, lines)))
    if len({pair[1] for pair in pairs}) == len(pairs) > 1:  # unlike Level 1 and Level 2
        found = [(int(pair[2]), pair[1]) for pair in pairs]
        numbers = sorted(number for number, _ in found)
        counts_up = numbers == list(range(numbers[0], numbers[-1] + 1)) and numbers[0] <= 1
        return (found if counts_up else []), False
    # Read as plain names, the lines of a damaged numbered list would shift the numbers.
    if 2 * sum(bool(re.match(r"[0-9]+[,;\t|: ]", line)) for line in lines) > len(lines):
        return [], False
    if lines and HEADING.fullmatch(lines[0]) and lines[0].lower() not in MAY_BE_CLASSES:
        return list(enumerate(lines[1:])), False
    return list(enumerate(lines)), len(lines) > 1


def _from_table(header: list[str], rows: list[list[str]]) -> Numbered:
    """The one column of numbers with the one of names. The header settles which, if need be."""
    if len(set(map(len, rows))) > 1 and all(_is_number(row[0]) for row in rows) and len(header) < 3:
        rows = [[row[0], ", ".join(row[1:])] for row in rows]  # commas in names without quotes
    columns = [column for column in zip(*rows, strict=False) if len(set(column)) == len(column)]
    titles = dict(zip(zip(*rows, strict=False), header, strict=False))
    chosen = []
    for is_number, title in ((True, NUMBER_COLUMN), (False, NAME_COLUMN)):
        fitting = {column for column in columns if all(map(_is_number, column)) == is_number}
        titled = {
            column for column in fitting if titles.get(column) and title.fullmatch(titles[column])
        }
        chosen.append(list(titled or fitting))
    numbers, names = chosen
    if len(numbers) == len(names) == 1:
        return _numbered([*zip(numbers[0], names[0], strict=True)])
    return []


def _below_titles(lines: list[Any]) -> list[Any]:
    """The lines that are not None, if they come last, and are most."""
    found = [line for line in lines if line is not None]
    return found if 2 * len(found) >= len(lines) and None not in lines[-len(found) :] else []


def _numbered(pairs: list[tuple[str, str]]) -> Numbered:
    if all(_is_number(number) for number, _ in pairs):
        return [(int(value_of(number)), name) for number, name in pairs]
    return []


def _is_number(text: str) -> bool:
    return bool(WHOLE_NUMBER.fullmatch(text))


def _unquoted(line: str) -> str:
    return cells_of(line, "\t")[0] if line.startswith('"') else line
