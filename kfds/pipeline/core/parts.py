"""Keeping a method that learns from labels away from the clips that it chooses for.

The groups that it learns from are dealt into parts, numbered from 1. It is fitted on all of them,
for the clips of other groups, and again without each part, for that part's clips.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

from kfds.clips.clip import WHOLE, Clip
from kfds.clips.keys import stable_uniform
from kfds.clips.names import folded, group_identity
from kfds.splits import groups
from kfds.store.header import PART_KEY_LENGTH

Family = list[Clip]


def families(clips: list[Clip]) -> list[Family]:
    """The clips that share a group or a file, or whose files are copies."""
    whole = [
        c.with_footage(span=WHOLE).annotated(group=group_identity(c.group_name)) for c in clips
    ]
    members = defaultdict(list)
    for clip, stand_in in zip(clips, groups.join_copies(whole), strict=True):
        members[stand_in.group_name].append(clip)
    return list(members.values())


def is_scored(family: Family) -> bool:
    return any(split in ("val", "test") for clip in family for split in clip.annotation.splits)


def deal_parts(taught: list[Family], parts: int, seed: int) -> list[tuple[Family, int]]:
    """Class by class, so that no part has all of one."""

    def rank(family: Family) -> tuple[str, float]:
        return family[0].annotation.class_name, stable_uniform(seed, family[0].key)

    return [(family, 1 + place % parts) for place, family in enumerate(sorted(taught, key=rank))]


def named_parts(dealt: Iterable[tuple[Family, int]]) -> dict[str, int]:
    """For the record, by which a group is known again whatever has become of its files."""
    return {
        token: part
        for family, part in dealt
        for clip in family
        for token in tokens(clip.group_name, clip.footage.source)
    }


def part_of(group: str, source: str, named_parts: Mapping[str, int]) -> int:
    """0 if no label of its group was learnt from."""
    return max(named_parts.get(token, 0) for token in tokens(group, source)) if named_parts else 0


def tokens(group: str, source: str) -> list[str]:
    return [group_token(group), name_token("source", folded(source))]


def name_token(kind: str, name: str) -> str:
    return hashlib.sha256(f"{kind} {name}".encode()).hexdigest()[:PART_KEY_LENGTH]


def group_token(group: str) -> str:
    return name_token("group", group_identity(group))
