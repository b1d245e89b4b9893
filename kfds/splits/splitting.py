"""Where kfds makes the split: first what belongs together, then --holdout or --kfold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from kfds.clips.clip import Clip, Listing
from kfds.clips.names import normal
from kfds.common.arrays import Array
from kfds.common.text import plural, some
from kfds.options.building import Settings
from kfds.splits import groups, subsets
from kfds.splits.holdout import hold_out
from kfds.splits.kfold import make_folds

# Gives the look of each clip's source; None where it does not decode.
Looker = Callable[[list[Clip]], list[Array | None]]


Fixed = Mapping[str, tuple[str, ...]]  # by key, the splits of clips that have them already
INDISTINCT = "looks could not tell"
LOOKS_MISS = (
    "looks miss many clips of one recording, so test scores may be too high: name the groups if "
    "you know them"
)


def split_and_limit(listing: Listing, settings: Settings, looker: Looker | None) -> None:
    if settings.makes_split:
        groups.join_copies(listing.clips)
    notes = []
    if settings.limit is not None:  # before looking, which costs decoding
        notes = divide(listing, settings, {})
        listing.clips = subsets.limited(listing.clips, settings.limit, settings.seed)
    if settings.makes_split and not settings.ignore_looks:
        if looker:
            note_joined(listing, join_by_looks(listing, looker))
        elif ungrouped(listing.clips):
            listing.notes.append(
                "a build also joins videos that look alike, which changes the split"
            )
    if settings.limit is None or listing.joined:
        notes = divide(listing, settings, {})
    keep_one_fold(listing, settings.fold)
    listing.notes += notes + crossing_groups(listing) + lopsided_classes(listing, settings)


def keep_one_fold(listing: Listing, fold: int | None) -> None:
    if fold and listing.folds > 1:
        listing.folds = 1
        for clip in listing.clips:
            clip.splits = (clip.splits[fold - 1],)


def divide(listing: Listing, settings: Settings, fixed: Fixed) -> list[str]:
    """Gives notes."""
    for clip in listing.clips if fixed else ():
        clip.splits = fixed.get(clip.key, clip.splits)
    placed = [clip for clip in listing.clips if clip.key in fixed]
    free = [clip for clip in listing.clips if clip.key not in fixed]
    if settings.kfold:
        listing.folds = settings.kfold
        return make_folds(free, settings.kfold, settings.seed, placed)
    if settings.holdout:
        hold_out(free, settings.holdout, settings.seed, placed)
    return []


def crossing_groups(listing: Listing) -> list[str]:
    """Splits that the user made may cut through a group; those that kfds makes never do."""
    sides = defaultdict(set)
    for clip in listing.clips:
        if "unused" not in clip.splits:
            sides[clip.group].add(clip.splits)
    crossing = sorted(group for group, splits in sides.items() if len(splits) > 1)
    if not crossing:
        return []
    return [f"{plural(len(crossing), 'group')} on both sides of a split: {some(crossing)}"]


def lopsided_classes(listing: Listing, settings: Settings) -> list[str]:
    """A note of the classes whose test clips in fold 1 are mostly one group."""
    tested: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in listing.clips if settings.makes_split else ():
        if clip.class_name and clip.splits[0] == "test":
            tested[clip.class_name][clip.group] += 1
    lopsided = [
        f"{name} ({largest} of {sizes.total()})"
        for name, sizes in sorted(tested.items())
        if (largest := max(sizes.values())) > max(1, sizes.total() / 2)
    ]
    if not lopsided:
        return []
    return [
        f"one group is most of the test clips of {some(lopsided)}, so a score there says little: "
        "add recordings, or test every group with kfds compare"
    ]


def ungrouped(clips: list[Clip]) -> list[list[Clip]]:
    """The clips of each group that is only a file's name, in the order of their keys."""
    sources, members = {normal(clip.source) for clip in clips}, defaultdict(list)
    for clip in clips:
        if clip.group in sources:
            members[clip.group].append(clip)
    return sorted(members.values(), key=lambda own: own[0].key)


def join_by_looks(listing: Listing, looker: Looker, new: set[str] | None = None) -> list[Clip]:
    """Gives a clip of each group that it makes. With `new` keys, no two other groups are joined."""
    candidates = ungrouped(listing.clips)
    looks = looker([own[0] for own in candidates]) if len(candidates) > 1 else []
    seen = [(own, look) for own, look in zip(candidates, looks, strict=False) if look is not None]
    if not seen:
        return []
    from kfds.splits.looks import find_alike  # other builds start without OpenCV

    # A recording of many actions is of no one class.
    classes = [own[0].class_name * (len({c.class_name for c in own}) == 1) for own, _ in seen]
    alike = find_alike(np.array([look for _, look in seen]), classes)
    sets = [[seen[number][0] for number in own] for own in alike.sets]
    if new is not None:
        for own in sets:
            old = [clips for clips in own if any(clip.key not in new for clip in clips)]
            own[:] = [clips for clips in own if all(clip.key in new for clip in clips)] + old[:1]
    groups.join(listing.clips, [(own[0][0].group, clips[0].group) for own in sets for clips in own])
    listing.notes.append(LOOKS_MISS)
    if alike.indistinct:
        listing.notes.append(
            f"{INDISTINCT} {len(alike.indistinct):,} of {len(seen):,} videos apart, as "
            "with one fixed camera, so those were split by file: if they share recordings or "
            "people, name their groups in a table"
        )
    return [own[0][0] for own in sets if len(own) > 1]


def note_joined(listing: Listing, examples: list[Clip]) -> None:
    """`examples` has a clip of each group that looks have made."""
    videos: dict[str, set[str]] = {clip.group: set() for clip in examples}
    for clip in (clip for clip in listing.clips if clip.group in videos):
        videos[clip.group].add(clip.source)
    listing.joined = sorted(group for group in videos if len(videos[group]) > 1)
    if sets := [sorted(videos[group]) for group in listing.joined]:
        listing.notes.append(
            f"{sum(map(len, sets)):,} videos look like others, and were joined in "
            f"{plural(len(sets), 'group')} (see kfds report); the largest: "
            f"{some(max(sets, key=len), 3)}"
        )
