"""Columns that would pass for metadata, but plainly give a clip's range or split."""

import re
from collections.abc import Collection, Mapping

from kfds.sources.labels import SPLIT_NAMES, words

STARTS = "start|starts|begin|beginning|onset|from|in|first"
ENDS = "end|ends|stop|finish|offset|to|out|last|until"
UNITS = "timestamps?|timecode|times?|seconds?|secs?|frames?|point|pts|ms|tc|ts|t|s"
NEUTRAL = "clip|segment|seg|mark|trim|action|event|video|label|annotation|idx|index|num|no"
GLUED = re.compile(rf"({UNITS}|{NEUTRAL})?(start|begin|end|stop|in|out|min|max)({UNITS})?")
NOT_TIMES = {"x", "y", "z", "year", "date", "day", "lat", "lon", "col", "row", "char", "age"}

TIME = r"-?(?!\d{10})(\d[\d:;.,]*|\.\d+)(e[+-]?\d+)? ?(s|sec|ms)?|(\d+h ?)?\d+m ?[\d.]+s"
RANGE = r"[\[(]?[\d:.]+( ?[-–] ?|, | to )[\d:.]+[\])]?|[\[(][\d:.]+,[\d:.]+[\])]"
YES_OR_NO = r"[01](\.0)?|true|false|yes|no|[ynx]"


def meanings(columns: Mapping[str, Collection[str]], has_start: bool) -> dict[str, str]:
    """Which headers are a start, end, range or split, given some of their values in lower case."""
    found, possible = {}, {}
    for header, values in columns.items():
        named = [part for word in words(header) for part in _unglued(word)]
        if not values or NOT_TIMES.intersection(named):
            continue
        rest = [word for word in named if not re.fullmatch(f"{UNITS}|{NEUTRAL}", word)]
        if _is_split(set(named), values):
            found[header] = "split"
        elif set(rest) <= {"range", "interval", "span", "window"} and _mostly(RANGE, values):
            found[header] = "range"
        elif _mostly(TIME, values) and (bound := _bound(named, rest)):
            possible[header] = bound
    if has_start:
        possible[""] = "start", False, ()
    for header, (side, sure, subject) in possible.items():
        # A stop_sign is no time, but a grasp_start beside a grasp_end is.
        paired = any(other != side and own == subject for other, _, own in possible.values())
        if header and (sure or paired):
            found[header] = side
    return found


def _bound(named: list[str], rest: list[str]) -> tuple[str, bool, tuple[str, ...]] | None:
    """Start or end, whether the header alone shows that, and what it is the start or end of."""
    timed = any(re.fullmatch(UNITS, word) for word in named)
    for side, spellings, extreme in (("start", STARTS, "min|0"), ("end", ENDS, "max|1")):
        subject = tuple(word for word in rest if not re.fullmatch(f"{spellings}|min", word))
        if any(re.fullmatch(spellings, word) for word in rest):
            return side, not subject, subject
        if timed and re.fullmatch(extreme, " ".join(rest)):
            return side, False, ()
    if re.fullmatch("duration|dur|length|len", " ".join(rest)) or named == ["num", "frames"]:
        return "end", False, ()
    return ("start", False, ()) if named in (["time"], ["timestamp"]) else None


def _unglued(word: str) -> list[str]:
    """The parts of starttime or tmin; but tin and tend are words."""
    match = GLUED.fullmatch(word)
    return [part for part in match.groups() if part] if match and len(word) > 3 else [word]


def _is_split(named: set[str], values: Collection[str]) -> bool:
    flagged = named - {"is", "in", "for", "set"}
    if flagged == {"holdout"} or (flagged and flagged <= SPLIT_NAMES.keys()):
        ambiguous = named in ({"valid"}, {"dev"}, {"unused"})  # is_valid is fastai's split
        return not ambiguous and _mostly(YES_OR_NO, values)
    known = SPLIT_NAMES | {"eval": "val", "holdout": "test"}
    short = (words(value) for value in values if len(value) < 16)
    splits = {known.get(re.sub("public|private", "", word)) for own in short for word in own} - {
        None
    }
    if named & {"split", "splits", "subset", "partition"}:
        return bool(splits) or _mostly(r"\d", values)
    return ("train" in splits and len(splits) > 1 and len(values) < 6) or set(values) <= {
        "test",
        "val",
    }


def _mostly(pattern: str, values: Collection[str]) -> bool:
    """A few cells may say NA."""
    return 2 * sum(bool(re.fullmatch(pattern, value)) for value in values) >= len(values)
