"""Columns that would pass for metadata, but plainly give a clip's range or split."""

import re
from collections.abc import Collection

from kfds.sources.labels import SPLIT_NAMES, words

BOUNDS = {
    "start": {"start", "starts", "begin", "beginning", "onset", "from", "in", "first", "t0"},
    "end": {"end", "ends", "stop", "finish", "offset", "to", "out", "last", "until", "t1"},
}
CLEAR_BOUNDS = {"start", "begin", "onset", "end", "stop", "finish"}
LENGTHS = {"duration", "dur", "length", "len"}
UNITS = re.compile(
    r"t|s|ms|secs?|seconds?|min|time|times|timestamp|timecode|tc|ts|pts|frames?|point"
)
NOT_TIMES = {"x", "y", "z", "year", "date", "day", "lat", "lon", "col", "row", "char", "age"}
JOINED = re.compile(
    r"(start|begin|end|stop)(time|frame|sec|ts)|(time|frame|t)(start|begin|end|stop)"
)
TIME_VALUE = re.compile(r"-?[\d:.,]*\d[\d:.,]*(e[+-]?\d+)? ?(s|sec|ms)?")
RANGE_VALUE = re.compile(r"[\[(]?[\d:.]+ ?[-–,] ?[\d:.]+[\])]?")
SPLIT_HEADERS = {"split", "splits", "subset", "partition"}
YES_OR_NO = {"0", "1", "true", "false", "yes", "no", "y", "n", "x"}


def meaning(header: str, values: Collection[str], has_start: bool) -> str | None:
    """Whether it is a start, end, range or split, given some of its values in lower case."""
    named = set(words(JOINED.sub(lambda m: " ".join(filter(None, m.groups())), header)))
    if not values or named & NOT_TIMES:
        return None
    if _is_split(named, values):
        return "split"
    if named & {"segment", "range", "interval", "span", "time", "timestamps", "window"} and all(
        map(RANGE_VALUE.fullmatch, values)
    ):
        return None if all(map(TIME_VALUE.fullmatch, values)) else "range"
    if not all(map(TIME_VALUE.fullmatch, values)):
        return None
    rest = {word for word in named if not UNITS.fullmatch(word)}
    for bound, spellings in BOUNDS.items():
        if named & spellings & CLEAR_BOUNDS or header.lower() in spellings:
            return bound
        if rest and rest <= spellings:
            return bound
    return "end" if has_start and rest and rest <= LENGTHS else None


def _is_split(named: set[str], values: Collection[str]) -> bool:
    splits = {SPLIT_NAMES[word] for value in values for word in words(value) if word in SPLIT_NAMES}
    exact = {SPLIT_NAMES.get(value) for value in values}
    if named & SPLIT_NAMES.keys() and named - SPLIT_NAMES.keys() <= {"is", "in", "for", "set"}:
        return set(values) <= YES_OR_NO and not named & {"valid", "dev", "unused"}
    if named & SPLIT_HEADERS:
        return bool(splits) or len(values) > 1
    return {"train", "test"} <= exact or {"train", "val"} <= exact or set(values) <= {"test", "val"}
