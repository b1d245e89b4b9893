"""What today's clips inherit from a dataset: class numbers, groups, splits and parts."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

from kfds.clips.clip import Clip, Listing
from kfds.clips.names import folded, group_identity, loose, normal
from kfds.common.text import some
from kfds.options.building import Settings
from kfds.pipeline.parts import families, is_scored, parts_by_name
from kfds.pipeline.planning import departed
from kfds.pipeline.planning.matching import Matching, OldRow
from kfds.splits import groups, subsets
from kfds.splits.splitting import (
    INDISTINCT,
    LOOKS_MISS,
    Fixed,
    Looker,
    divide,
    join_by_looks,
    note_joined,
)
from kfds.store.header import Departed, Header


def keep_numbers(listing: Listing, old: Header) -> None:
    """New classes come last. One that has lost its clips keeps its place.

    A class is known by its name, else by the number that the tables have for it: it may have been
    given a name, or another.
    """
    left, successors = list(listing.class_names), dict[str, str]()
    for was, now in (
        (folded, folded),
        (loose, loose),
        (partial(_number, old.origin.class_numbers), partial(_number, listing.class_numbers)),
    ):
        free = {now(name): name for name in left}
        for name in (name for name in old.class_names if name not in successors):
            if was(name) and (successor := free.pop(was(name), None)):
                successors[name] = successor
        taken = set(successors.values())
        left = [name for name in left if name not in taken]
    numbered = [*(successors.get(name, name) for name in old.class_names), *left]
    moved = [now for was, now in zip(listing.class_names, numbered, strict=False) if was != now]
    if moved and listing.class_numbers:
        listing.owners_notes.append(
            f"classes keep the dataset's numbers, which are not those of your list: {some(moved)}"
        )
    listing.class_names = numbered
    labels = {name: label for label, name in enumerate(listing.class_names)}
    for clip in listing.clips:
        clip.label = labels.get(clip.class_name, -1)


def _number(class_numbers: dict[str, int], name: str) -> str:
    """Empty if the class has none."""
    return str(class_numbers.get(name, int(name) if name.isdecimal() else ""))


def keep_sample(listing: Listing, known: set[str], settings: Settings) -> None:
    """Under --limit, new clips only fill the places that old ones leave."""
    if settings.limit is not None:
        old = [clip for clip in listing.clips if clip.key in known]
        new = [clip for clip in listing.clips if clip.key not in known]
        listing.clips = subsets.limited(old, settings.limit, settings.seed) if old else []
        if new and len(old) < settings.limit:
            listing.clips += subsets.limited(new, settings.limit - len(old), settings.seed)


def keep_groups(
    listing: Listing, matching: Matching, old: Header, new: set[str], looker: Looker | None
) -> None:
    """Old clips stay joined as they were, and the `new` ones may join them."""
    made = []
    if new and looker:
        made = join_by_looks(listing, looker, new)
    else:
        listing.notes += [note for note in old.notes if note.startswith((INDISTINCT, LOOKS_MISS))]
    sources, joined = {normal(clip.source) for clip in listing.clips}, set(old.joined)
    members: dict[str, list[Clip]] = defaultdict(list)
    for clip in listing.clips:
        match = matching.found.get(clip.key)
        if match and match.first.group in joined and clip.group in sources:
            members[match.first.group].append(clip)
    groups.join(listing.clips, [(own[0].group, c.group) for own in members.values() for c in own])
    # A group is named for one of its files. While that is among them, no shard need change.
    group_of, names = {normal(clip.source): clip.group for clip in listing.clips}, {}
    for clip in listing.clips:
        match = matching.found.get(clip.key)
        if match and clip.group in sources and group_of.get(match.first.group) == clip.group:
            names[clip.group] = match.first.group
    for clip in listing.clips:
        clip.group = names.get(clip.group, clip.group)
    note_joined(listing, [*made, *(own[0] for own in members.values())])


def keep_splits(
    listing: Listing, matching: Matching, failed: Fixed, gone: Departed, settings: Settings
) -> None:
    """A new clip goes where its group is, or was; the others fill each class's share."""
    returning = departed.by_file(gone, matching, listing.clips)
    fixed = {
        **failed,
        **{key: match.first.splits for key, match in matching.found.items()},
        **returning,
    }
    sides: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for clip in (clip for clip in listing.clips if clip.key in fixed):
        sides[clip.group][fixed[clip.key]] += 1
    places = {group: counts.most_common(1)[0][0] for group, counts in sides.items()}
    earlier = {group_identity(row.group): row.splits for row in matching.unclaimed.values()}
    by_file = defaultdict(list)
    for row in matching.rows:
        by_file[row.source_sha256].append(row)
    new = [clip for clip in listing.clips if clip.key not in fixed]
    for clip in (clip for clip in new if clip.group not in places):
        rows = by_file[matching.hashes.get(clip.source, "")]
        same_footage = (row.splits for row in rows if _may_share_frames(clip, row))
        splits = earlier.get(group_identity(clip.group)) or next(same_footage, None)
        if splits := splits or departed.by_name(gone, clip):
            places[clip.group] = splits
    fixed |= {clip.key: places[clip.group] for clip in new if clip.group in places}
    if settings.fold and settings.kfold:  # one fold of K is a holdout
        settings = replace(settings, kfold=None, holdout=1 / settings.kfold)
    listing.notes += divide(listing, settings, fixed)


def keep_parts(listing: Listing, matching: Matching, old: Header) -> str | None:
    """A new clip gets its group's part. Gives the reason, if the old fit will not do."""
    found, learnt = (
        matching.found,
        {row.class_name for row in matching.rows if "train" in row.splits},
    )
    failed = {failure.planned_key for failure in old.failures}
    taught = {c.class_name for c in listing.clips if "train" in c.splits and c.key not in failed}
    if new := sorted(taught - learnt):
        return f"it has not learnt {some(new)}"
    for family in families(listing.clips):
        parts = {old.part_of(matching.hashes[clip.source]) for clip in family} - {0}
        for clip in family:
            parts |= parts_by_name(clip, old)
            if clip.key in found:
                parts.add(old.part_of(found[clip.key].first.source_sha256))
        if any(parts) and is_scored(family):
            return f"it learnt from the group {family[0].group}, which is now scored"
        if len(parts) > 1:
            return f"it learnt from some of the group {family[0].group}, and chose for the rest"
        for clip in family:
            clip.part = max(parts, default=0)
    return None


def _may_share_frames(clip: Clip, row: OldRow) -> bool:
    span = clip.span
    return (
        span.in_frames
        or clip.group == normal(clip.source)
        or (
            span.start < row.start_seconds + row.duration_seconds
            and row.start_seconds < (span.end or math.inf)
        )
    )
