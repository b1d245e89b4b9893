"""Joining groups that are one in truth, so that no split can part them."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from kfds.clips.clip import Clip
from kfds.clips.names import footage_name, group_identity, normal
from kfds.disk import footage, identity, locations
from kfds.errors import VideoError


def unify_spellings(clips: list[Clip]) -> list[Clip]:
    """Ann and ann are one person, and 07 is 7."""
    first_spellings: dict[str, str] = {}
    respelled: dict[str | None, str] = {}
    for name in sorted(_named_groups(clips)):
        if (first := first_spellings.setdefault(group_identity(name), name)) != name:
            respelled[name] = first
    return [
        clip.annotated(group=spelling)
        if (spelling := respelled.get(clip.annotation.group))
        else clip
        for clip in clips
    ]


def without_file_groups(clips: list[Clip]) -> list[Clip]:
    """A manifest, and so an exported table, gives a source's path where there is no group."""
    paths = _named_groups(clips).intersection(normal(clip.footage.source) for clip in clips)
    return [
        joined_with(clip, clip.group_name) if clip.annotation.group in paths else clip
        for clip in clips
    ]


def joined_with(clip: Clip, source: str) -> Clip:
    is_itself = source == normal(clip.footage.source)
    return clip.annotated(group=None, joined_with=None if is_itself else source)


def join_conversions(clips: list[Clip]) -> list[Clip]:
    """x.avi and x.mp4, or avi/x.avi and mp4/x.mp4, are the same footage."""
    if len({clip.footage.source.rpartition(".")[2] for clip in clips}) < 2:
        return clips
    namesakes = _sets(clips, lambda clip: footage_name(clip.footage.source))
    conversions = (same for same in namesakes if len({clip.footage.source for clip in same}) > 1)
    return _join_overlaps(clips, conversions)


def join_copies(clips: list[Clip]) -> list[Clip]:
    """Copies of a file under two names, and overlapping cuts of one file."""
    candidates: Iterable[list[Clip]] = [clips]
    for measure in (lambda path: footage.stamp(path).size, _head_digest, identity.sha256):
        candidates = [alike for same in candidates for alike in _measuring_alike(same, measure)]
    copies = (same for same in candidates if _is_footage(same[0].footage.location))
    return _join_overlaps(clips, copies)


def join(
    clips: list[Clip], pairs: Iterable[tuple[str, str]], also_named: Iterable[str] = ()
) -> list[Clip]:
    """The clips, with the two groups of each pair made one. `also_named` are groups of no clip."""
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
    named = _named_groups(clips).union(also_named)

    def in_root(clip: Clip) -> Clip:
        name = root(clip.group_name)
        return clip.annotated(group=name) if name in named else joined_with(clip, name)

    return [in_root(clip) if clip.group_name in parents else clip for clip in clips]


def _named_groups(clips: list[Clip]) -> set[str]:
    return {clip.annotation.group for clip in clips if clip.annotation.group}


def _measuring_alike(clips: list[Clip], measure: Callable[[str], Hashable]) -> Iterator[list[Clip]]:
    values: dict[str, Hashable] = {clip.footage.location: clip.footage.location for clip in clips}
    if len(values) > 1:
        for location in values:
            with suppress(OSError, VideoError):  # the build will report the file
                values[location] = measure(location)
    return _sets(clips, lambda clip: values[clip.footage.location])


def _sets(clips: list[Clip], key: Callable[[Clip], Hashable]) -> Iterator[list[Clip]]:
    """The clips of each key, where they are of more than one group."""
    by_key = defaultdict(list)
    for clip in clips:
        by_key[key(clip)].append(clip)
    several = (same for same in by_key.values() if len(same) > 1)
    return (same for same in several if len({clip.group_name for clip in same}) > 1)


def _join_overlaps(clips: list[Clip], sets: Iterable[list[Clip]]) -> list[Clip]:
    pairs = [pair for same_footage in sets for pair in _overlaps(same_footage)]
    return join(clips, pairs) if pairs else clips


def _overlaps(same_footage: list[Clip]) -> Iterator[tuple[str, str]]:
    """Pairs of groups that link all those clips whose ranges overlap."""
    if len({clip.footage.span.in_frames for clip in same_footage}) > 1:  # any two may overlap
        yield from pairwise(clip.group_name for clip in same_footage)
        return
    reach, reaching_group = -1.0, ""
    for clip in sorted(same_footage, key=lambda clip: clip.footage.span.start):
        span = clip.footage.span
        if span.start < reach:
            yield reaching_group, clip.group_name
        if (span.end or math.inf) > reach:
            reach, reaching_group = span.end or math.inf, clip.group_name


def _is_footage(location: str) -> bool:
    """Failed recordings and downloads are often the same bytes, and yet copies of nothing."""
    from kfds.video.container import shows_a_frame  # most builds are spared loading FFmpeg here

    with suppress(OSError, VideoError), locations.open_file(footage.files_of(location)[0]) as file:
        return shows_a_frame(file)
    return False


def _head_digest(location: str) -> bytes:
    with locations.open_file(footage.files_of(location)[0]) as file:
        return hashlib.sha256(file.read(1 << 16)).digest()
