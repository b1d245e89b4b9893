"""Columns that would pass for metadata, but may give a clip's range or split."""

import re
from collections.abc import Collection, Mapping

from kfds.sources.labels import SPLIT_NAMES, split_word, words

UNIT = "timestamps?|timecode|times?|seconds?|secs?|frames?|point|pts|ms|tc|ts|t|s"
START = rf"start|begin(ning)?|onset|from|in|first|({UNIT}) ?(min|0)"
END = rf"end|stop|finish|offset|to|out|last|until|({UNIT}) ?(max|1)"
PLACES_AND_DATES = {"x", "y", "z", "year", "date", "day", "lat", "lon", "col", "row", "char", "age"}
TIME = r"-?(?!\d{10})(\d[\d:;.,]*|\.\d+)(e[+-]?\d+)? ?(s|sec|ms)?|(\d+h ?)?\d+m ?[\d.]+s"
RANGE = r"[\[(]?[\d:.]+( ?[-–] ?|, | to )[\d:.]+[\])]?|[\[(][\d:.]+,[\d:.]+[\])]"


def unread_roles(columns: Mapping[str, Collection[str]], has_start: bool) -> dict[str, str]:
    """Which headers may be a start, an end or a split, given some of their values."""
    roles = {}
    bounds = {}
    for header, values in columns.items():
        text = " ".join(words(header))
        if _may_be_split(text, values):
            roles[header] = "split"
        elif _has(f"{UNIT}|segment|range|interval|span|window", text) and _mostly(RANGE, values):
            roles[header] = "start"
        elif _mostly(TIME, values) and not PLACES_AND_DATES.intersection(words(header)):
            if _has(START, text) or text in ("time", "timestamp"):
                bounds[header] = "start"
            elif _has(f"{END}|duration|dur|length|len|num frames", text):
                bounds[header] = "end"
            if re.fullmatch(rf"(({UNIT}) ?)?(start|begin|end|stop)( ?({UNIT}))?", text):
                roles[header] = bounds[header]
    # A stop_sign alone is no time, but a grasp_start beside a grasp_end is.
    has_both = (has_start or "start" in bounds.values()) and "end" in bounds.values()
    return roles | bounds if has_both else roles


def _has(word: str, text: str) -> bool:
    """By itself, or joined to a unit as in starttime."""
    return bool(re.search(rf"\b({UNIT}|clip)?({word})({UNIT})?\b", text))


def _may_be_split(text: str, values: Collection[str]) -> bool:
    flag = re.fullmatch(r"(?:(is|in|for) )?(\w+)(?: set)?", text)
    # valid, dev and unused may mean anything, but is_valid is fastai's split.
    if flag and flag[2] in (*SPLIT_NAMES, "holdout") and text not in ("valid", "dev", "unused"):
        return _mostly(r"[01]|true|false|yes|no|[ynx]", values)
    splits = {split_word(value) for value in values if len(value) < 16}
    if _has("splits?|subset|partition", text):
        return any(splits) or _mostly(r"\d", values)
    is_scored = {value.lower() for value in values} <= {"test", "val"}
    return is_scored or ("train" in splits and len(splits - {None}) > 1 and len(values) < 6)


def _mostly(pattern: str, values: Collection[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, value.lower())) for value in values) >= len(values)
