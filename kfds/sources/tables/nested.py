"""JSON that is filed by video, with each one's annotations inside, as flat records."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kfds.sources.labels import split_named
from kfds.sources.tables.sheet import NUMBER, text_of

KEY = "video_id"  # the column of the names that the videos are filed under
RANGE_NAME = re.compile(r"(segment|timestamp|time|window|span|range|interval)s?", re.IGNORECASE)

Record = dict[str, Any]


def filed_by_video(found: Any) -> tuple[list[Record], list[str]] | None:
    """A record for each video, and the other members of the file. None if it is of another form."""
    if not isinstance(found, dict):
        return None
    lists = len(found) > 1 and all(map(_is_list_of_records, found.values()))
    if lists and not any(map(split_named, found)):
        return [{KEY: name, "annotations": value} for name, value in found.items()], []
    if _holds_videos(found):
        return [{KEY: name, **value} for name, value in found.items()], []
    members = [name for name, value in found.items() if _holds_videos(value)]
    if len(members) != 1 or split_named(members[0]):
        return None
    records = [{KEY: name, **value} for name, value in found[members[0]].items()]
    # Beside a list of clips, such a member may only describe the classes.
    has_table = any(value and _is_list_of_records(value) for value in found.values())
    if has_table and not any(map(_lists_of, records)):
        return None
    return records, [name for name in found if name != members[0]]


def unnested(record: Mapping[str, Any]) -> Iterator[Record]:
    """A record for each annotation, with the fields around it. A pair of times is its range."""
    lists = _lists_of(record)
    outer = {name: value for name, value in record.items() if name not in lists}
    if not any(lists.values()):
        yield _with_range(outer)
    for items in zip(*lists.values(), strict=True):
        inner: Record = {}
        for name, item in zip(lists, items, strict=True):
            inner |= item if isinstance(item, dict) else {name: item}
        yield _with_range(outer | inner)


def _holds_videos(value: Any) -> bool:
    """An object of objects, unless those hold nothing but objects in turn."""
    if not (isinstance(value, dict) and value):
        return False
    return all(
        isinstance(inner, dict) and not (inner and all(isinstance(v, dict) for v in inner.values()))
        for inner in value.values()
    )


def _lists_of(record: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Its one list of records; or its list of ranges, with the lists that run beside that."""
    lists = {name: value for name, value in record.items() if isinstance(value, list)}
    of_records = [name for name, value in lists.items() if value and _is_list_of_records(value)]
    if len(of_records) == 1:
        return {of_records[0]: lists[of_records[0]]}
    for name, value in lists.items():
        if RANGE_NAME.fullmatch(name) and all(map(_is_pair, value)):
            return {other: items for other, items in lists.items() if len(items) == len(value)}
    return {name: value for name, value in lists.items() if not value}


def _with_range(record: Mapping[str, Any]) -> Record:
    flat: Record = {}
    for name, value in record.items():
        if RANGE_NAME.fullmatch(name) and _is_pair(value) and "start" not in (*record, *flat):
            flat["start"], flat["end"] = (text_of(bound) or "null" for bound in value)
        else:
            flat[name] = value
    return flat


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_pair(value: Any) -> bool:
    """One number is enough, so that a spoilt bound makes a bad row and is not passed over."""
    is_two = isinstance(value, list) and len(value) == 2
    return is_two and any(NUMBER.fullmatch(text_of(bound)) for bound in value)
