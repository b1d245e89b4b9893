"""A text file for each video, with a line for each of its frames."""

import posixpath
from itertools import groupby, pairwise

from kfds.errors import InputError
from kfds.sources.finding.finder import Finder, length_of
from kfds.sources.tables.headers import spelled
from kfds.sources.tables.sheet import Sheet

ROLES = ("path", "label", "start_frame", "end_frame")
MISCOUNT = 0.02  # tools that count a video's frames differ by a few


def frame_list(text: str, location: str, finder: Finder, has_rate: bool) -> Sheet | None:
    """None unless most lines repeat the one before, which no list of clips does."""
    lines = [line.strip() for line in text.rstrip().splitlines()]
    repeats = sum(bool(line) and line == before for before, line in pairwise(lines))
    if 2 * repeats <= sum(map(bool, lines)):
        return None
    has_heading = spelled("label", lines[:1]) and lines[0] not in lines[1:]
    labels = lines[1:] if has_heading else lines
    name = posixpath.splitext(posixpath.basename(location))[0]
    if not has_rate and (video := finder.locate(name)):
        _check_count(location, len(labels), video)
    rows, start = [], 0
    for label, run in groupby(labels):
        end = start + len(list(run))
        if label:
            rows.append((len(lines) - len(labels) + start + 1, [name, label, start, end]))
        start = end
    return Sheet(location, list(ROLES), lambda: iter(rows), roles={role: role for role in ROLES})


def _check_count(location: str, lines: int, video: str) -> None:
    length = length_of(video)
    if length and abs(length.frames - lines) > max(2, MISCOUNT * lines):
        rate = f"{lines / length.seconds:.3g}" if length.seconds else "F"
        raise InputError(
            f"{location} has {lines:,} lines, and its video {length.frames:,} frames. Say how many "
            f"lines make a second, as in: --label-fps {rate}"
        )
