"""From a recipe and a root to the clips that a build will make."""

import os
from collections import defaultdict
from typing import cast

from kfds import locations
from kfds.errors import InputError
from kfds.options.building import Settings
from kfds.sources import groups, subsets
from kfds.sources.clip import Clip, Listing
from kfds.sources.files import Files, MissingAnnotations, stem
from kfds.sources.gather import Access, gather
from kfds.sources.holdout import hold_out
from kfds.sources.labels import SPLIT_NAMES
from kfds.sources.layouts import demo, folder, hmdb51, kth, mmac, named, table
from kfds.sources.recipe import Recipe
from kfds.store.header import Origin
from kfds.text import plural, some

LAYOUTS = {
    "named": named.read,
    "hmdb51": hmdb51.read,
    "kth": kth.read,
    "mmac": mmac.read,
    "folder": folder.read,
    "demo": demo.read,
}


def list_clips(recipe: Recipe, access: Access, settings: Settings) -> tuple[Listing, Origin]:
    """The clips whose files are present, narrowed and split as the settings ask."""
    partial = access.partial

    def narrowed(listing: Listing) -> Listing:
        if settings.classes is not None:
            subsets.keep_classes(listing, cast(list[str], settings.classes))
        return listing

    def count_absent(listing: Listing) -> int:
        present = sum(bool(clip.location) for clip in listing.clips)
        return max(len(listing.clips), 0 if settings.classes else recipe.clips or 0) - present

    def enough(files: Files) -> bool:
        if recipe.layout == "folder":
            return bool(files.videos)
        try:
            listing = narrowed(LAYOUTS[recipe.layout](recipe, files))
        except MissingAnnotations:
            return False
        keeps_what_is_here = partial and access.root is None and files.videos
        return bool(keeps_what_is_here) or not count_absent(listing)

    if recipe.layout == "table":
        where = _table_root(recipe, access)
        listing = narrowed(table.read(recipe, where, partial))
    else:
        files = gather(recipe, access, enough)
        where, listing = files.root, narrowed(_read(recipe, files))
    _check_reachable(listing, where, partial)
    absent = count_absent(listing)
    _drop_absent(listing, absent, recipe, where, partial)
    _check_keys(listing.clips)
    for clip in listing.clips:
        clip.known_damaged = clip.name in recipe.damaged
    if not recipe.official:
        groups.unify_spellings(listing.clips)
        groups.join_conversions(listing.clips)
    if settings.holdout is not None:
        if listing.has_splits:
            raise InputError(f"--holdout is for data without splits, and {recipe.name} has them.")
        hold_out(listing.clips, settings.holdout, settings.seed)
    if settings.limit is not None:
        listing.clips = subsets.limited(listing.clips, settings.limit, settings.seed)
    origin = Origin(
        recipe=recipe.name,
        title=recipe.title,
        terms=recipe.terms,
        citation=recipe.citation,
        official_folds=recipe.official,
        absent_clips=absent,
    )
    listing.notes += _crossing_groups(listing)
    return listing, origin


def _table_root(recipe: Recipe, access: Access) -> str:
    root = access.root
    if root is None and recipe.downloads:
        return gather(recipe, access, lambda _: False).root
    if root is None:
        return os.path.dirname(recipe.table)
    fs, path = locations.filesystem(root)
    if not fs.isdir(path):
        raise InputError(f"--root must be an existing folder, and {root} is not.")
    return root


def _read(recipe: Recipe, files: Files) -> Listing:
    try:
        listing = LAYOUTS[recipe.layout](recipe, files)
    except MissingAnnotations as error:
        urls = [d.url for d in recipe.downloads if d.annotations]
        raise InputError(
            f"{recipe.name} needs {error}, which is not in {files.root}"
            + (f": put {some(urls)} there." if urls else ".")
        ) from error
    if recipe.official:
        sources = {clip.source for clip in listing.clips if clip.location}
        if any(part.lower() in SPLIT_NAMES for s in sources for part in s.split("/")[:-1]):
            listing.notes.append("the official folds apply, not this copy's train and test folders")
        if doubled := sum(len(files.videos[stem(source)]) > 1 for source in sources):
            listing.notes.append(f"{plural(doubled, 'source')} found more than once and used once")
    return listing


def _check_reachable(listing: Listing, where: str, partial: bool) -> None:
    if listing.unreachable and not partial:
        raise InputError(
            f"Videos may be missing from {where}, where {some(listing.unreachable)}: mend that, or "
            "pass --partial to build the others."
        )
    if listing.unreachable:
        listing.notes.append(f"left out: {some(listing.unreachable)}")


def _drop_absent(listing: Listing, absent: int, recipe: Recipe, where: str, partial: bool) -> None:
    names = list(dict.fromkeys(clip.name for clip in listing.clips if not clip.location))
    listing.clips = [clip for clip in listing.clips if clip.location]
    if not listing.clips:
        example = f", such as {names[0]}" if names else ""
        raise InputError(f"{where} holds no videos for {recipe.name}{example}.")
    if absent and not partial:
        raise InputError(
            f"{absent:,} of the {absent + len(listing.clips):,} clips of {recipe.name} are absent "
            f"from {where} ({some(names) or 'the recipe gives only their number'}): add them, or "
            f"pass --partial to build the {len(listing.clips):,} that are there."
        )


def _check_keys(clips: list[Clip]) -> None:
    seen = set()
    for clip in clips:
        if clip.key in seen:
            raise InputError(f"{clip.name} is listed twice with the same range.")
        seen.add(clip.key)


def _crossing_groups(listing: Listing) -> list[str]:
    """Splits that the user made may cut through a group; those that kfds makes never do."""
    sides = defaultdict(set)
    for clip in listing.clips:
        if "unused" not in clip.splits:
            sides[clip.group].add(clip.splits)
    crossing = sorted(group for group, splits in sides.items() if len(splits) > 1)
    if not crossing:
        return []
    return [f"{plural(len(crossing), 'group')} on both sides of a split: {some(crossing)}"]
