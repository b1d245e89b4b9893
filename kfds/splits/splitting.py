"""Where kfds makes the split: first what belongs together, then --holdout or --kfold."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from kfds.clips.clip import Splits
from kfds.clips.listing import Listing
from kfds.clips.names import normal
from kfds.common.text import plural, some
from kfds.options.building import Settings
from kfds.splits import groups, subsets
from kfds.splits.leaks import Claim, clashes_between
from kfds.splits.look_alikes import Looker, join_by_looks, looks_notes, record_joined
from kfds.splits.splitter import Splitter


def split_and_limit(listing: Listing, settings: Settings, looker: Looker | None) -> None:
    if settings.makes_split:
        listing.clips = groups.join_copies(listing.clips)
    notes = []
    if settings.limit is not None:  # before looking, which costs decoding
        notes = divide(listing, settings, {})
        listing.clips = subsets.limited(listing.clips, settings.limit, settings.seed)
    if settings.makes_split and not settings.ignore_looks:
        if looker:
            record_joined(listing, join_by_looks(listing, looker))
            listing.notes += looks_notes(listing, bool(settings.looks))
        elif any(clip.annotation.group is None for clip in listing.clips):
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
        listing.clips = [
            clip.annotated(splits=(clip.annotation.splits[fold - 1],)) for clip in listing.clips
        ]


def divide(listing: Listing, settings: Settings, fixed: Mapping[str, Splits]) -> list[str]:
    """`fixed` has, by key, the splits of the clips that have them already. Gives notes."""
    if not settings.makes_split:
        return []
    placed = {c.key: c.annotated(splits=fixed[c.key]) for c in listing.clips if c.key in fixed}
    free = [clip for clip in listing.clips if clip.key not in placed]
    # A source's path may be relative to a folder that depends on the other clips; its name is not.
    file_names = {
        clip.group_name: normal(clip.footage.name)
        for clip in free
        if not (clip.annotation.group or clip.annotation.joined_with)
    }
    splitter = Splitter(
        ((clip.group_name, name) for clip in free for name in clip.annotation.strata),
        settings.seed,
        lambda group: f"holdout {file_names.get(group, group)}",
        [clip.annotation for clip in placed.values()],
    )
    if settings.holdout:
        dealt = splitter.hold_out(settings.holdout)
    elif settings.kfold:
        listing.folds = settings.kfold
        dealt = splitter.make_folds(settings.kfold)
    listing.clips = [
        placed.get(clip.key) or clip.annotated(splits=dealt[clip.group_name])
        for clip in listing.clips
    ]
    return _rare_classes(listing) if settings.kfold else []


def _rare_classes(listing: Listing) -> list[str]:
    places = {(name, c.annotation.splits) for c in listing.clips for name in c.annotation.strata}
    folds_testing = Counter(class_name for class_name, _ in places)
    rare = sorted(name for name, count in folds_testing.items() if count < listing.folds)
    if not rare:
        return []
    return [f"too few groups for a place in each fold: {plural(len(rare), 'class')} ({some(rare)})"]


def crossing_groups(listing: Listing) -> list[str]:
    """Splits that the user made may cut through a group; those that kfds makes never do."""
    names = defaultdict(set)
    for clip in listing.clips:
        if "unused" not in clip.annotation.splits:
            names[clip.annotation.splits].add(clip.group_name)
    sides = [[Claim(name, name) for name in side] for side in names.values()]
    crossing = sorted({claim.owner for claim, _ in clashes_between(sides)})
    if not crossing:
        return []
    return [f"{plural(len(crossing), 'group')} on both sides of a split: {some(crossing)}"]


def lopsided_classes(listing: Listing, settings: Settings) -> list[str]:
    """A note of the classes whose test clips in fold 1 are mostly one group."""
    if not settings.makes_split:
        return []
    tested: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in listing.clips:
        if clip.annotation.splits[0] == "test":
            for name in clip.annotation.class_names:
                tested[name][clip.group_name] += 1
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
