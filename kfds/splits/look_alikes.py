"""Joining the clips without a group whose videos look as if cut from one recording."""

from collections import defaultdict
from collections.abc import Container
from typing import Protocol

import numpy as np
from msgspec import Struct

from kfds.clips.clip import Clip
from kfds.clips.listing import Listing
from kfds.common.text import plural, some
from kfds.options.building import Settings
from kfds.splits import groups
from kfds.splits.copies import copies_among
from kfds.store.header import Looks

BACKBONE = "mobilenetv3_small_100.lamb_in1k"


class Look(Struct, frozen=True, array_like=True):
    vector: bytes  # float16, of unit length
    signature: bytes  # see copies.py
    seconds: float
    pixels: int  # of a frame
    file_bytes: int
    damaged: bool


class Looker(Protocol):
    """Gives the look of each clip's source; None where it does not decode."""

    @property
    def settings(self) -> Settings: ...

    def openings(self, clips: list[Clip]) -> list[Look | None]: ...

    def whole_videos(self, clips: list[Clip]) -> list[Look | None]: ...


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
    looks = looker.openings([video[0] for video in videos])
    videos = [video for video, look in zip(videos, looks, strict=True) if look is not None]
    if not videos:
        return set()
    from kfds.splits.looks import find_alike  # other builds start without OpenCV

    decoded = list(filter(None, looks))
    vectors = np.array([np.frombuffer(look.vector, "<f2") for look in decoded])
    alike = find_alike(vectors, list(map(_only_class, videos)), bool(looker.settings.looks))
    copies = copies_among([look.signature for look in decoded], [look.seconds for look in decoded])
    listing.looks = Looks(len(videos), len(alike.indistinct), sum(len(c) - 1 for c in copies))
    pairs, examples = [], set()
    few_copies = [numbers for numbers in copies if len(numbers) <= len(videos) / 3]
    for numbers in [*alike.sets, *few_copies]:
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


def looks_notes(listing: Listing, by_network: bool) -> list[str]:
    notes = []
    if (looks := listing.looks) and looks.indistinct < looks.compared:
        notes.append(
            "groups were guessed from how the videos look. That misses many clips of one "
            "recording, so test scores may be too high: name the groups if you know them"
            + ("" if by_network else f", or try --looks {BACKBONE}")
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
