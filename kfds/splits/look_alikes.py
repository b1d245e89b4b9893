"""Joining the clips without a group whose videos look as if cut from one recording."""

from collections import defaultdict
from collections.abc import Callable, Container

import numpy as np

from kfds.clips.clip import Clip
from kfds.clips.listing import Listing
from kfds.common.arrays import Array
from kfds.common.text import plural, some
from kfds.splits import groups
from kfds.store.header import Looks

# Gives the look of each clip's source; None where it does not decode.
Looker = Callable[[list[Clip]], list[Array | None]]


def ungrouped(clips: list[Clip]) -> list[list[Clip]]:
    """The clips without a group, by their file or its copies, in the order of their keys."""
    by_file = defaultdict(list)
    for clip in clips:
        if clip.annotation.group is None:
            by_file[clip.group_name].append(clip)
    return sorted(by_file.values(), key=lambda video: video[0].key)


def join_by_looks(listing: Listing, looker: Looker, settled: Container[str] = ()) -> set[str]:
    """Gives the key of a clip in each group that it makes.

    Videos with `settled` keys have their splits already, so no two of those are joined.
    """
    videos = ungrouped(listing.clips)
    if len(videos) < 2:
        return set()
    looks = looker([video[0] for video in videos])
    videos = [video for video, look in zip(videos, looks, strict=True) if look is not None]
    if not videos:
        return set()
    from kfds.splits.looks import find_alike  # other builds start without OpenCV

    decoded = np.array([look for look in looks if look is not None])
    alike = find_alike(decoded, list(map(_only_class, videos)))
    listing.looks = Looks(compared=len(videos), indistinct=len(alike.indistinct))
    pairs, examples = [], set()
    for numbers in alike.sets:
        old = [n for n in numbers if any(clip.key in settled for clip in videos[n])]
        left_out = set(old[1:])
        first, *others = (videos[number][0] for number in numbers if number not in left_out)
        pairs += [(first.group_name, other.group_name) for other in others]
        if others:
            examples.add(first.key)
    listing.clips = groups.join(listing.clips, pairs)
    return examples


def _only_class(clips: list[Clip]) -> str:
    """A recording of many actions is of no one class."""
    names = {name for clip in clips for name in clip.annotation.strata}
    return names.pop() if len(names) == 1 else ""


def record_joined(listing: Listing, examples: Container[str]) -> None:
    """`examples` has the key of a clip in each group that looks have made."""
    names = {clip.group_name for clip in listing.clips if clip.key in examples}
    sources = _sources_of(listing, names)
    listing.joined = sorted(name for name in names if len(sources[name]) > 1)


def looks_notes(listing: Listing) -> list[str]:
    notes = []
    if looks := listing.looks:
        notes.append(
            "looks miss many clips of one recording, so test scores may be too high: name the "
            "groups if you know them"
        )
    if looks and looks.indistinct:
        notes.append(
            f"looks could not tell {looks.indistinct:,} of {looks.compared:,} videos apart, as "
            "with one fixed camera, so those were split by file: if they share recordings or "
            "people, name their groups in a table"
        )
    sources = _sources_of(listing, set(listing.joined))
    if sets := [sorted(sources[name]) for name in listing.joined]:
        notes.append(
            f"{sum(map(len, sets)):,} videos look like others, and were joined in "
            f"{plural(len(sets), 'group')} (see kfds report); the largest: "
            f"{some(max(sets, key=len), 3)}"
        )
    return notes


def _sources_of(listing: Listing, group_names: set[str]) -> dict[str, set[str]]:
    sources = defaultdict(set)
    for clip in listing.clips:
        if clip.group_name in group_names:
            sources[clip.group_name].add(clip.footage.source)
    return sources
