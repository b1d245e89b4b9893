"""Text for people, and users' text kept as text."""

import csv
import io
import re
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest

NOT_SLUG = re.compile(r"[^A-Za-z0-9_]+")
MIN_WRAPPED = 20  # columns
COMMANDS = ("command", "next")  # facts that stay on one line, to be copied


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def option_name(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def slug(text: str, most: int = 48) -> str:
    """ASCII letters, digits, `_` and `-` only."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return NOT_SLUG.sub("-", text)[:most].strip("-_")


def printable(text: str) -> str:
    """`text` with file-name bytes that are not UTF-8 written as escapes."""
    return text.encode("utf-8", "backslashreplace").decode()


def columns(rows: Iterable[Sequence[object]]) -> str:
    """Rows as aligned plain text."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def wrapped(text: str, margin: int = 0) -> list[str]:
    """Lines that fit the terminal beside a margin; one line in a log."""
    room = shutil.get_terminal_size().columns - margin
    if room < MIN_WRAPPED or not (sys.stdout and sys.stdout.isatty()):
        return [text]
    return textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)


def summary_text(facts: Iterable[tuple[str, object]]) -> str:
    """Names beside their values, which are wrapped."""
    facts = list(facts)
    margin = 2 + max(len(name) for name, _ in facts)
    rows: list[tuple[str, str]] = []
    for name, value in facts:
        lines = [str(value)] if name in COMMANDS else wrapped(str(value), margin)
        rows += zip_longest([name], lines, fillvalue="")
    return columns(rows)


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV file in which a spreadsheet takes no text for a formula."""
    out = io.StringIO()
    csv.writer(out).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
            for cell in row
        ]
        for row in rows
    )
    return out.getvalue().encode()
