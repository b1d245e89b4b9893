"""Keeping a method that learns from labels away from the clips that it chooses for.

The groups that it learns from are dealt into parts. It is fitted on all of them, for the clips of
other groups, and again without each part, for that part's clips.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from kfds.clips.clip import WHOLE, Clip
from kfds.clips.keys import stable_uniform
from kfds.clips.names import folded, group_identity
from kfds.splits import groups
from kfds.store.header import PART_KEY_LENGTH, Fit


def families(clips: list[Clip]) -> list[list[Clip]]:
    """The clips that share a group or a file, or whose files are copies."""
    joined = [msgspec.structs.replace(c, group=group_identity(c.group), span=WHOLE) for c in clips]
    groups.join_copies(joined)
    members = defaultdict(list)
    for clip, stand_in in zip(clips, joined, strict=True):
        members[stand_in.group].append(clip)
    return list(members.values())


def is_scored(family: list[Clip]) -> bool:
    return any(split in ("val", "test") for clip in family for split in clip.splits)


def deal_parts(taught: list[list[Clip]], parts: int, seed: int) -> None:
    """Class by class, so that no part has all of one."""
    order = sorted(taught, key=lambda own: (own[0].class_name, stable_uniform(seed, own[0].key)))
    for number, family in enumerate(order):
        for clip in family:
            clip.part = 1 + number % parts


def named_parts(clips: Iterable[Clip]) -> dict[str, int]:
    """For the record, by which a group is known again whatever has become of its files."""
    return {name: clip.part for clip in clips if clip.part for name in _names(clip)}


def parts_by_name(clip: Clip, fit: Fit) -> set[int]:
    return {fit.named_parts[name] for name in _names(clip) if name in fit.named_parts}


def name_token(kind: str, name: str) -> str:
    return hashlib.sha256(f"{kind} {name}".encode()).hexdigest()[:PART_KEY_LENGTH]


def group_token(group: str) -> str:
    return name_token("group", group_identity(group))


def _names(clip: Clip) -> list[str]:
    return [group_token(clip.group), name_token("source", folded(clip.source))]
