"""Lists without a header: `path`, `path label`, `dir count label` and `id;label`."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

from kfds.errors import InputError
from kfds.footage import VIDEO_EXTENSIONS, is_video
from kfds.sources.files import filled_lines
from kfds.sources.tables.delimited import TITLE_ROWS, cells_of
from kfds.sources.tables.headers import meaning
from kfds.sources.tables.sheet import Rows, Sheet

SAMPLED_LINES = 200
WHOLE = re.compile(r"-?\d+")
VIDEO_FIRST = re.compile(rf'"?(.*?\.(?:{VIDEO_EXTENSIONS}))"?(?:\s+(.*))?', re.IGNORECASE)

Splitter = Callable[[str], list[str]]


def read_list(text: str, name: str, exists: Callable[[str], bool]) -> Sheet:
    """`exists` says whether a path is found, which settles what its spaces or title mean."""
    lines = [(number, line) for number, line in filled_lines(text) if not _is_comment(line)]
    if not lines:
        return Sheet(name, ["1"], lambda: iter(()), roles={"path": "1"})
    sample = [line for _, line in lines[-SAMPLED_LINES:]]
    delimiter, split = _splitter(sample, exists)
    usual = Counter(_shape(split(line)) for line in reversed(sample)).most_common(1)[0][0]
    width, start, names = len(usual), 0, None
    for number, line in lines:
        cells = split(line)
        if _shape(cells) == usual or is_video(cells[0]) or exists(cells[0]):
            break
        if number >= TITLE_ROWS:
            raise InputError(f"{name} has no header row or clip in its first {TITLE_ROWS} lines.")
        start += 1
        names = cells if delimiter and len(set(cells)) == width > 1 else None

    def rows() -> Rows:
        return ((number, split(line)) for number, line in lines[start:])

    if names:  # a header after all, of words that say nothing to kfds
        return Sheet(name, names, rows, delimiter=delimiter)
    roles = {"path": "1"}
    if width == 2 or (
        width == 3 and not delimiter and usual[0] != "video" and usual[1] == "number"
    ):
        roles["label"] = str(width)
    columns = [str(number + 1) for number in range(width)]
    if width == 3 and "label" in roles:
        columns[1] = "count"
    return Sheet(name, columns, rows, delimiter=delimiter, roles=roles)


def _is_comment(line: str) -> bool:
    """Some file names begin with #."""
    return line.startswith("# ") or (all(map(meaning, re.split(r"[\s,;|]+", line))) and " " in line)


def _splitter(sample: list[str], exists: Callable[[str], bool]) -> tuple[str, Splitter]:
    def mostly(holds: Callable[[str], object]) -> bool:
        return 2 * sum(bool(holds(line)) for line in sample) >= len(sample)

    def is_spaced_video(line: str) -> bool:
        found = VIDEO_FIRST.fullmatch(line)
        return bool(found and "\t" not in line and not re.search(r"(^|\d)[,;|]", found[2] or ""))

    if mostly(is_spaced_video):  # the names may hold any other separator
        return "", _after_video
    for delimiter in "\t;,|":
        split = partial(_delimited, delimiter)
        if mostly(lambda line, own=delimiter: own in line):  # type: ignore[misc]
            return delimiter, split
    counts = [n for n in (2, 1) if mostly(partial(_ends_in_numbers, n))] + [0]
    # "take 1 0" may be the folder "take" with one image, or the folder "take 1".
    found = (n for n in counts if any(exists(line.rsplit(None, n)[0]) for line in sample[-20:]))
    spaces = next(found, None)
    if spaces is None:
        spaces = counts[0] or int(mostly(lambda line: " " in line))
    return "", lambda line: line.rsplit(None, spaces)


def _after_video(line: str) -> list[str]:
    found = VIDEO_FIRST.fullmatch(line)
    if not found:
        return line.rsplit(None, 1)
    rest = (found[2] or "").split()
    return [found[1], *(rest if all(map(WHOLE.fullmatch, rest)) else [found[2].strip('"')])]


def _delimited(delimiter: str, line: str) -> list[str]:
    cells = cells_of(line, delimiter)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _ends_in_numbers(count: int, line: str) -> bool:
    parts = line.rsplit(None, count)
    return len(parts) > count and all(map(WHOLE.fullmatch, parts[1:]))


def _shape(cells: list[str]) -> tuple[str, ...]:
    return tuple(
        "video" if is_video(cell) else "number" if WHOLE.fullmatch(cell) else "text"
        for cell in cells
    )
