"""Where kfds makes the split: first what belongs together, then --holdout or --kfold."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from kfds.arrays import Array
from kfds.options.building import Settings
from kfds.sources import groups, subsets
from kfds.sources.clip import Clip, Listing, normal
from kfds.sources.holdout import hold_out
from kfds.sources.kfold import make_folds
from kfds.text import plural, some

# Gives the look of each clip's source; None where it does not decode.
Looker = Callable[[list[Clip]], list[Array | None]]


def split_and_limit(listing: Listing, settings: Settings, looker: Looker | None) -> None:
    def divide() -> list[str]:
        if settings.kfold:
            listing.folds = settings.kfold
            return make_folds(listing.clips, settings.kfold, settings.seed)
        if settings.holdout:
            hold_out(listing.clips, settings.holdout, settings.seed)
        return []

    if settings.makes_split:
        groups.join_copies(listing.clips)
    notes = []
    if settings.limit is not None:  # before looking, which costs decoding
        notes = divide()
        listing.clips = subsets.limited(listing.clips, settings.limit, settings.seed)
    if settings.makes_split and looker and not settings.ignore_looks:
        join_by_looks(listing, looker)
    if settings.limit is None or listing.joined:
        notes = divide()
    listing.notes += notes


def ungrouped(clips: list[Clip]) -> list[list[Clip]]:
    """The clips of each group that is only a file's name, in the order of their keys."""
    sources, members = {normal(clip.source) for clip in clips}, defaultdict(list)
    for clip in clips:
        if clip.group in sources:
            members[clip.group].append(clip)
    return sorted(members.values(), key=lambda own: own[0].key)


def join_by_looks(listing: Listing, looker: Looker) -> None:
    candidates = ungrouped(listing.clips)
    looks = looker([own[0] for own in candidates]) if len(candidates) > 1 else []
    seen = [(own, look) for own, look in zip(candidates, looks, strict=False) if look is not None]
    if not seen:
        return
    from kfds.sources.looks import find_alike  # other builds start without OpenCV

    # A recording of many actions is of no one class.
    classes = [own[0].class_name * (len({c.class_name for c in own}) == 1) for own, _ in seen]
    alike = find_alike(np.array([look for _, look in seen]), classes)
    sets = [[seen[number][0][0] for number in own] for own in sorted(alike.sets, key=len)[::-1]]
    groups.join(listing.clips, [(own[0].group, clip.group) for own in sets for clip in own])
    listing.joined = [own[0].group for own in sets]
    if sets:
        listing.notes.append(
            f"{sum(map(len, sets)):,} of {len(seen):,} videos look like cuts of one recording, and "
            f"were joined into {plural(len(sets), 'group')} (see kfds report); the largest: "
            f"{some(sorted(clip.source for clip in sets[0]), 3)}"
        )
    if alike.indistinct:
        listing.notes.append(
            f"looks could not tell {len(alike.indistinct):,} of {len(seen):,} videos apart, as "
            "with one fixed camera, so those were split by file: if they share recordings or "
            "people, name their groups in a table"
        )
