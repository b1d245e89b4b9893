"""How a dataset differs from its sources, in words."""

import json
from collections.abc import Iterator

from kfds.clips.clip import Clip
from kfds.common.text import some
from kfds.pipeline.planning.matching import Match

KINDS = (
    *("added", "removed", "changed", "restored", "moved", "relabelled", "new classes"),
    *("other metadata", "other group", "other split", "other settings"),
)


Changes = dict[str, list[str]]  # of each kind, what it concerns


def differences(clip: Clip, match: Match, real_names: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each kind, with its particulars. To get an alias under --anonymize is no move."""
    old = match.first
    was_source, source, was_group, group = (
        real_names.get(name, name) for name in (old.source, clip.source, old.group, clip.group)
    )
    if not match.same_bytes:
        yield "changed", ""
    elif was_source != source or (old.source == clip.source and old.key not in match.rows):
        yield "moved", f"was {old.source}"
    if old.class_name != clip.class_name:
        yield "relabelled", _turn(old.class_name, clip.class_name)
    if not same_metadata(old.metadata, clip.metadata):
        yield "other metadata", ""
    if was_group != group and (was_group, group) != (was_source, source):
        yield "other group", ""
    if old.splits != clip.splits:
        yield "other split", _turn("/".join(old.splits), "/".join(clip.splits))


def described(changes: Changes) -> list[tuple[str, str]]:
    return [(kind, f"{len(own):,}: {some(own, 3)}") for kind, own in changes.items()]


def same_metadata(first: str, second: str) -> bool:
    return first == second or json.loads(first) == json.loads(second)


def _turn(old: str, new: str) -> str:
    return f"{old or 'none'} to {new or 'none'}"
