"""What today's clips inherit from a dataset: class numbers, groups, splits and parts."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kfds.clips.clip import WHOLE, Clip, Span, Splits
from kfds.clips.listing import Listing
from kfds.clips.names import folded, group_identity, loose, normal
from kfds.common.text import some
from kfds.options.building import Settings
from kfds.pipeline.core.parts import families, is_scored, named_parts, tokens
from kfds.pipeline.core.tasks import StoredSample
from kfds.pipeline.planning import departed
from kfds.pipeline.planning.matching import Matching
from kfds.splits import groups, subsets
from kfds.splits.leaks import Claim, clashes
from kfds.splits.look_alikes import Looker, join_by_looks, looks_notes, record_joined, ungrouped
from kfds.splits.splitting import crossing_groups, divide, keep_one_fold, lopsided_classes
from kfds.store.header import Departed, Failure, Header, Looks
from kfds.store.row import Row


def inherit(
    listing: Listing,
    matching: Matching,
    failures: Mapping[str, list[Failure]],
    old: Header,
    settings: Settings,
    looker: Looker | None,
) -> None:
    """What `split_and_limit` does for a new dataset. `failures` are by today's keys."""
    keep_numbers(listing, old)
    if settings.makes_split:
        listing.clips = groups.join_copies(listing.clips)
    keep_sample(listing, matching.found.keys() | failures.keys(), settings)
    keep_one_fold(listing, settings.fold)
    advice = ""
    if settings.makes_split:
        keep_groups(listing, matching, old, None if settings.ignore_looks else looker)
        failed = {key: failure.splits for key, (failure, *_) in failures.items() if failure.splits}
        keep_splits(listing, matching, failed, old.departed, settings)
        advice = "; old clips keep their splits, and --overwrite splits anew"
    listing.notes += [note + advice for note in crossing_groups(listing)]
    listing.notes += lopsided_classes(listing, settings)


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


def keep_groups(listing: Listing, matching: Matching, old: Header, looker: Looker | None) -> None:
    """Old clips stay joined as they were, and new ones may join them."""
    examples = set()
    if looker and any(clip.key not in matching.found for clip in listing.clips):
        examples = join_by_looks(listing, looker, settled=matching.found)
    elif old.looks:
        listing.looks = old.looks
    elif not old.settings.ignore_looks and (videos := len(ungrouped(listing.clips))) > 1:
        listing.looks = Looks(compared=videos)  # the first manifests did not record it
    old_groups = {key: match.old.group for key, match in matching.found.items()}
    were_joined: dict[str, list[Clip]] = {name: [] for name in old.joined}
    for clip in listing.clips:
        if clip.annotation.group is None and old_groups.get(clip.key) in were_joined:
            were_joined[old_groups[clip.key]].append(clip)
    sets = [members for members in were_joined.values() if members]
    pairs = [(members[0].group_name, clip.group_name) for members in sets for clip in members]
    listing.clips = _under_old_names(groups.join(listing.clips, pairs), old_groups)
    record_joined(listing, examples | {members[0].key for members in sets})
    listing.notes += looks_notes(listing, bool(looker and looker.settings.looks))


def _under_old_names(clips: list[Clip], old_groups: Mapping[str, str]) -> list[Clip]:
    """Joined videos are named for one of them. While that is among them, no shard need change."""
    group_of_source = {normal(clip.footage.source): clip.group_name for clip in clips}
    names = {}
    for clip in clips:
        old_name = old_groups.get(clip.key, "")
        if clip.annotation.group is None and group_of_source.get(old_name) == clip.group_name:
            names[clip.group_name] = old_name
    return [
        groups.joined_with(clip, names[clip.group_name]) if clip.group_name in names else clip
        for clip in clips
    ]


def keep_splits(
    listing: Listing,
    matching: Matching,
    failed: Mapping[str, Splits],
    gone: Departed,
    settings: Settings,
) -> None:
    """A new clip goes where its group is, or was; the others fill each class's share."""
    fixed = {
        **failed,
        **{key: match.old.splits for key, match in matching.found.items()},
        **departed.by_file(gone, matching, listing.clips),
    }
    sides: dict[str, Counter[Splits]] = defaultdict(Counter)
    for clip in listing.clips:
        if clip.key in fixed:
            sides[clip.group_name][fixed[clip.key]] += 1
    places = {group: counts.most_common(1)[0][0] for group, counts in sides.items()}
    new = [clip for clip in listing.clips if clip.key not in fixed]
    by_group = {group_identity(s.entry.group): s.entry.splits for s in matching.unclaimed}
    by_footage = _splits_of_same_frames(new, matching)
    for clip in new:
        splits = by_group.get(group_identity(clip.group_name)) or by_footage.get(clip.key)
        if splits := splits or departed.by_name(gone, clip):
            places.setdefault(clip.group_name, splits)
    fixed |= {clip.key: places[clip.group_name] for clip in new if clip.group_name in places}
    if settings.fold and settings.kfold:  # one fold of K is a holdout
        settings = replace(settings, kfold=None, holdout=1 / settings.kfold)
    listing.notes += divide(listing, settings, fixed)


def _splits_of_same_frames(new: list[Clip], matching: Matching) -> dict[str, Splits]:
    """By key. A clip without a group follows any sample of its file."""
    claims = [
        Claim(
            clip.key,
            matching.hashes.get(clip.footage.source),
            clip.footage.span if clip.annotation.group else WHOLE,
        )
        for clip in new
    ]
    files = {claim.identity for claim in claims}
    old = (_claim_of(sample) for sample in matching.samples if sample.source_sha256 in files)
    return {claim.owner: other.owner for claim, other in clashes(claims, old)}


def _claim_of(sample: StoredSample) -> Claim[Splits]:
    row = Row.unpacked(sample.packed_row)
    span = Span(row.start_seconds, row.end_seconds)
    return Claim(row.splits, row.source_sha256, span)


def keep_parts(listing: Listing, matching: Matching, old: Header) -> tuple[dict[str, int], str]:
    """The named parts, in which a new clip has its group's; or why the old fit will not do."""
    if not (old.parts or old.named_parts):
        return {}, ""
    taught = [sample.entry for sample in matching.samples if "train" in sample.entry.splits]
    labels = {entry.label for entry in taught} | {s.label for e in taught for s in e.segments or ()}
    learnt = {old.class_names[label] for label in labels - {-1}}
    failed = {failure.planned_key for failure in old.failures}
    annotations = (clip.annotation for clip in listing.clips if clip.key not in failed)
    if new := sorted(
        {name for a in annotations if "train" in a.splits for name in a.class_names} - learnt
    ):
        return {}, f"it has not learnt {some(new)}"
    dealt = []
    for family in families(listing.clips):
        hashes = (matching.hashes.get(clip.footage.source, "") for clip in family)
        names = (token for clip in family for token in tokens(clip.group_name, clip.footage.source))
        parts = {*map(old.part_of, hashes), *(old.named_parts.get(name, 0) for name in names)} - {0}
        # An old clip of part 0 counts, since its frames were chosen by the fit on all parts.
        matches = filter(None, (matching.found.get(clip.key) for clip in family))
        parts |= {old.part_of(match.old_sha256) for match in matches}
        group = family[0].group_name
        if any(parts) and is_scored(family):
            return {}, f"it learnt from the group {group}, which is now scored"
        if len(parts) > 1:
            return {}, f"it learnt from some of the group {group}, and chose for the rest"
        if any(parts):
            dealt.append((family, parts.pop()))
    return named_parts(dealt), ""
