"""What --columns reads for a role: a column, or a template such as {id}_{start:06}."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from kfds.sources.tables.sheet import text_of

FIELD = re.compile(r"\{([^{}]+?)(?::0(\d{1,2})d?)?\}")

Getter = Callable[[list[Any]], str]


def fields(template: str) -> list[str]:
    """The columns that it names."""
    return [found[1] for found in FIELD.finditer(template)] or ([template] if template else [])


def place_of(field: str, columns: Sequence[str]) -> int | None:
    """A column by its name in any case, else by its number from 1."""
    lower = [column.strip().lower() for column in columns]
    if field in columns or field.strip().lower() in lower:
        return columns.index(field) if field in columns else lower.index(field.strip().lower())
    numbered = field.isdecimal() and len(field) < 6 and 0 < int(field) <= len(columns)
    return int(field) - 1 if numbered else None


def alternatives(template: str) -> list[str]:
    return template.split("|") if FIELD.search(template) else [template]


def first_fitting(template: str, columns: Sequence[str]) -> str:
    """Of several alternatives, the first whose fields are all among the columns."""
    options = alternatives(template)
    fitting = (o for o in options if all(place_of(f, columns) is not None for f in fields(o)))
    chosen = next(fitting, options[-1])
    alone = FIELD.fullmatch(chosen)
    return alone[1] if alone and not alone[2] and len(options) > 1 else chosen


def getter(template: str, columns: Sequence[str]) -> Getter:
    """For a template whose fields are all among the columns. With empty cells, it is empty."""
    if not template:
        return lambda cells: ""
    literals = FIELD.split(template)[::3] if FIELD.search(template) else ["", ""]
    places = [place_of(field, columns) or 0 for field in fields(template)]
    if literals == ["", ""] and ":" not in template:
        return lambda cells: text_of(cells[places[0]]) if places[0] < len(cells) else ""
    widths = [int(found[2] or 0) for found in FIELD.finditer(template)] or [0]

    def filled(cells: list[Any]) -> str:
        values = [text_of(cells[place]) if place < len(cells) else "" for place in places]
        parts = (
            (value.removesuffix(".0").zfill(width) if width else value) + literal
            for value, width, literal in zip(values, widths, literals[1:], strict=True)
        )
        # Words that only spaces join may be fewer in some rows.
        is_filled = all(values) or (any(values) and not "".join(literals).strip())
        return (literals[0] + "".join(parts)).strip() if is_filled else ""

    return filled
