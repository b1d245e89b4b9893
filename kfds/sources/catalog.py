"""From a recipe and a root to the clips that a build will make."""

from itertools import takewhile
from typing import cast

import msgspec

from kfds.clips.clip import Clip
from kfds.clips.listing import Listing
from kfds.clips.names import folded, stem
from kfds.clips.segments import BACKGROUND
from kfds.common.queries import QUERY
from kfds.common.text import plural, some
from kfds.disk import locations
from kfds.errors import HasSplits, InputError
from kfds.options.building import Settings
from kfds.sources import private
from kfds.sources.fetching.gather import Access, gather
from kfds.sources.finding.files import Files, MissingAnnotations
from kfds.sources.labels import SPLIT_NAMES, renamed_classes
from kfds.sources.layouts import demo, folder, hmdb51, kth, mmac, named, table
from kfds.sources.recipe import Recipe, built_in
from kfds.splits import groups, subsets
from kfds.store.header import Origin

LAYOUTS = {
    "named": named.read,
    "hmdb51": hmdb51.read,
    "kth": kth.read,
    "mmac": mmac.read,
    "folder": folder.read,
    "demo": demo.read,
}


def list_clips(recipe: Recipe, access: Access, settings: Settings) -> tuple[Listing, Origin]:
    """The clips whose files are present, with the splits that they come with."""
    partial = access.partial or recipe.incomplete
    recipe = msgspec.structs.replace(
        recipe, per_video=settings.per_video, label_fps=settings.label_fps
    )

    def narrowed(listing: Listing) -> Listing:
        if settings.classes is not None:
            subsets.keep_classes(listing, cast(list[str], settings.classes), settings.per_video)
        return listing

    def count_absent(listing: Listing) -> int:
        present = sum(bool(clip.footage.location) for clip in listing.clips)
        return max(len(listing.clips), 0 if settings.classes else recipe.clips or 0) - present

    def enough(files: Files) -> bool:
        if recipe.layout == "folder":
            return bool(files.stems())
        try:
            listing = narrowed(LAYOUTS[recipe.layout](recipe, files))
        except MissingAnnotations:
            return False
        keeps_what_is_here = partial and access.root is None and files.stems()
        return bool(keeps_what_is_here) or not count_absent(listing)

    if recipe.layout == "table":
        where = _table_root(recipe, access)
        listing = narrowed(
            table.read(
                recipe, where, access.root is not None or not recipe.table, partial, settings
            )
        )
    else:
        files = gather(recipe, access, enough)
        where, listing = files.root, narrowed(_read(recipe, files))
    _check_reachable(listing, where, partial)
    absent = count_absent(listing)
    _drop_absent(listing, absent, recipe, where, partial)
    _check_keys(listing.clips)
    if listing.unlisted:
        count, names = plural(len(listing.unlisted), "video"), some(sorted(listing.unlisted), 3)
        advice = (
            "; --background-videos takes them in"
            if settings.per_video and recipe.layout == "table"
            else ""
        )
        listing.owners_notes.append(f"{count} not listed, and so left out: {names}{advice}")
    if settings.per_video:
        _add_background(listing, settings.has_windows)
    clips = [
        clip.handled(known_damaged=True) if clip.footage.name in recipe.damaged else clip
        for clip in groups.without_file_groups(listing.clips)
    ]
    if not recipe.official:
        clips = groups.join_conversions(groups.unify_spellings(clips))
    listing.clips = clips
    if settings.makes_split and listing.has_splits:
        option = "--kfold" if settings.kfold else "--holdout"
        raise HasSplits(f"{option} is for data without splits, and {recipe.name} has them.")
    if recipe.class_list:
        listing.class_numbers = {name: number for number, name in recipe.class_list.names.items()}
    origin = Origin(
        recipe=recipe.name,
        title="" if recipe.name == "folder" else recipe.title,
        terms=recipe.terms,
        citation=recipe.citation,
        official_folds=recipe.official,
        absent_clips=absent,
        arguments=recipe.arguments,
        columns=listing.columns,
        class_numbers=listing.class_numbers,
    )
    if settings.metadata is not None or settings.anonymize:
        fields = cast(list[str], settings.metadata or [])
        if recipe.reads_queries and QUERY not in map(folded, fields):
            raise InputError(f"The method stores each clip's text: add {QUERY} to --metadata.")
        listing.clips = private.with_metadata(clips, fields)
    if settings.anonymize:
        private.anonymize(listing, private.owners_secret(create=access.scratch is None))
        listing.owners_notes += [*origin.columns, *listing.notes]
        listing.notes = []
        origin = msgspec.structs.replace(
            origin, arguments=private.nameless_arguments(recipe), columns=[]
        )
        if recipe.name not in built_in():  # a table's name is a file's name too
            title = recipe.title if recipe.name.lower().endswith(".toml") else ""
            origin = msgspec.structs.replace(origin, recipe="RECIPE", title=title or "Videos")
    return listing, origin


def _table_root(recipe: Recipe, access: Access) -> str:
    root = access.root
    if root is None and recipe.downloads:
        return gather(recipe, access, lambda _: False).root
    if root is None and recipe.records:
        return locations.resolve(".")
    if not (recipe.table or recipe.tables or recipe.records):
        raise InputError(f"{recipe.name} names no table: give it one, or name tables after it.")
    if root is None and not recipe.table:
        raise InputError(f"{recipe.name} needs --root. {recipe.needs}".strip())
    if root is None:
        levels = zip(*(table.split("/")[:-1] for table in recipe.table_files), strict=False)
        common = takewhile(lambda names: len(set(names)) == 1, levels)
        return locations.resolve("".join(f"{names[0]}/" for names in common) or "/")
    if not locations.can_be_listed(root):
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
        sources = {clip.footage.source for clip in listing.clips if clip.footage.location}
        stems = set(map(stem, sources))
        listing.unlisted = [f.source for f in files.all_videos() if stem(f.source) not in stems]
        if any(part.lower() in SPLIT_NAMES for s in sources for part in s.split("/")[:-1]):
            listing.notes.append("the official folds apply, not this copy's train and test folders")
        if doubled := sum(len(files.named(stem(source))) > 1 for source in sources):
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
    names = list(
        dict.fromkeys(clip.footage.name for clip in listing.clips if not clip.footage.location)
    )
    listing.clips = [clip for clip in listing.clips if clip.footage.location]
    if not listing.clips:
        example = f", such as {names[0]}" if names else ""
        raise InputError(
            f"{where} holds no videos for {recipe.name}{example}. {recipe.needs}".strip()
        )
    if absent and not partial:
        raise InputError(
            f"{absent:,} of the {absent + len(listing.clips):,} clips of {recipe.name} are absent "
            f"from {where} ({some(names) or 'the recipe gives only their number'}): add them, or "
            f"pass --partial to build the {len(listing.clips):,} that are there."
        )


def _add_background(listing: Listing, has_windows: bool) -> None:
    """The class of a window, or a recording, that has no other."""
    timed = [clip for clip in listing.clips if clip.annotation.segments is not None]
    if any(has_windows or not clip.annotation.segments for clip in timed):
        spelled = {name: BACKGROUND for name in listing.class_names if folded(name) == BACKGROUND}
        names = (spelled.get(name, name) for name in listing.class_names)
        listing.class_names = list(dict.fromkeys([*names, BACKGROUND]))
        listing.clips = [
            clip.annotated(class_name=BACKGROUND) if clip.annotation.segments == () else clip
            for clip in renamed_classes(listing.clips, spelled)
        ]


def _check_keys(clips: list[Clip]) -> None:
    seen = set()
    for clip in clips:
        if clip.key in seen:
            raise InputError(f"{clip.footage.name} is listed twice with the same range.")
        seen.add(clip.key)
