"""Joining groups that are one in truth, so that no split can part them."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from kfds.clips.clip import Clip
from kfds.clips.keys import stable_uniform
from kfds.clips.names import footage_name, group_identity, normal
from kfds.disk import footage, locations
from kfds.errors import VideoError


def unify_spellings(clips: list[Clip]) -> None:
    """Ann and ann are one person, and 07 is 7. A group that is a file's path stays as it is."""
    named = [clip for clip in clips if clip.group != normal(clip.source)]
    spellings: dict[str, str] = {}
    chosen = {
        name: spellings.setdefault(group_identity(name), name)
        for name in sorted({clip.group for clip in named})
    }
    for clip in named:
        clip.group = chosen[clip.group]


def join_conversions(clips: list[Clip]) -> None:
    """x.avi and x.mp4, or avi/x.avi and mp4/x.mp4, are the same footage."""
    if len({clip.source.rpartition(".")[2] for clip in clips}) > 1:
        sets = _sets(clips, lambda clip: footage_name(clip.source))
        _join_overlaps(clips, (own for own in sets if len({clip.source for clip in own}) > 1))


def join_copies(clips: list[Clip]) -> None:
    """Copies of a file under two names, and overlapping cuts of one file."""
    sets: Iterable[list[Clip]] = [clips]
    for measure in (lambda path: footage.stamp(path).size, _head_digest, footage.sha256):
        sets = [alike for own in sets for alike in _measuring_alike(own, measure)]
    _join_overlaps(clips, (copies for copies in sets if _is_footage(copies[0].location)))


def members_in_order(clips: list[Clip], seed: int) -> dict[str, dict[str, int]]:
    """Each group's clips per class, in an order that depends on nothing but names and the seed."""
    # A source's path may be relative to a folder that depends on the other clips; its name is not.
    names = {c.group: normal(c.name) for c in clips if c.group == normal(c.source)}
    members: dict[str, dict[str, int]] = defaultdict(dict)
    for clip in clips:
        counts = members[clip.group]
        counts[clip.class_name] = counts.get(clip.class_name, 0) + 1
    order = sorted(members, key=lambda own: stable_uniform(seed, f"holdout {names.get(own, own)}"))
    return {group: members[group] for group in order}


def _measuring_alike(clips: list[Clip], measure: Callable[[str], Hashable]) -> Iterator[list[Clip]]:
    values: dict[str, Hashable] = {clip.location: clip.location for clip in clips}
    for location in values if len(values) > 1 else ():
        with suppress(OSError, VideoError):  # the build will report the file
            values[location] = measure(location)
    return _sets(clips, lambda clip: values[clip.location])


def _sets(clips: list[Clip], key: Callable[[Clip], Hashable]) -> Iterator[list[Clip]]:
    """The clips of each key, where they are of more than one group."""
    sets = defaultdict(list)
    for clip in clips:
        sets[key(clip)].append(clip)
    return (own for own in sets.values() if any(clip.group != own[0].group for clip in own))


def _overlaps(same_footage: list[Clip]) -> Iterator[tuple[str, str]]:
    """Pairs of groups that link all those clips whose ranges overlap."""
    if len({clip.span.in_frames for clip in same_footage}) > 1:  # then any two may overlap
        yield from pairwise(clip.group for clip in same_footage)
        return
    reach, owner = -1.0, ""
    for clip in sorted(same_footage, key=lambda clip: clip.span.start):
        if clip.span.start < reach:
            yield owner, clip.group
        reach, owner = max((reach, owner), (clip.span.end or math.inf, clip.group))


def _join_overlaps(clips: list[Clip], sets: Iterable[list[Clip]]) -> None:
    join(clips, [pair for same_footage in sets for pair in _overlaps(same_footage)])


def join(clips: list[Clip], pairs: Iterable[tuple[str, str]]) -> None:
    parents: dict[str, str] = {}

    def root(group: str) -> str:
        while group in parents:
            group = parents[group]
        return group

    for pair in pairs:
        # Under the shorter name, since a copy's is usually the longer.
        first, second = sorted(map(root, pair), key=lambda name: (len(name), name))
        if first != second:
            parents[second] = first
    for clip in clips if parents else ():
        clip.group = root(clip.group)


def _is_footage(location: str) -> bool:
    """Failed recordings and downloads are often the same bytes, and yet copies of nothing."""
    from kfds.video.container import shows_a_frame  # most builds are spared loading FFmpeg here

    with suppress(OSError, VideoError), locations.open_file(footage.files_of(location)[0]) as file:
        return shows_a_frame(file)
    return False


def _head_digest(location: str) -> bytes:
    with locations.open_file(footage.files_of(location)[0]) as file:
        return hashlib.sha256(file.read(1 << 16)).digest()
