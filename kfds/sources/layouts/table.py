"""Tables with a row per clip: a path, and optionally a label, a range, a split and a group."""

import os
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache

from kfds.clips.clip import Annotation, Clip
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.clips.segments import count_overlapping
from kfds.common.text import plural, printable, some
from kfds.disk import footage, locations
from kfds.errors import InputError, VideoError
from kfds.options.building import Settings
from kfds.sources.finding.files import File, footage_in, unlisted
from kfds.sources.labels import (
    renamed_classes,
    settle_classes,
    split_named,
)
from kfds.sources.recipe import Recipe
from kfds.sources.tables.checking import NO_LABEL, CheckedRows
from kfds.sources.tables.reading import open_tables
from kfds.sources.tables.sheet import columns_option

FEW_CLASSES = 50  # more, each with one clip, look like captions


def read(recipe: Recipe, root: str, root_given: bool, partial: bool, settings: Settings) -> Listing:
    """Without a root from the user, paths start at their table's folder."""
    tables = open_tables(recipe, root, root_given)
    recipe, rows = tables.recipe, CheckedRows(tables.readers)
    rows.read(root, partial)
    numbers = {name: n for reader in tables.readers for name, n in reader.class_numbers.items()}
    # Beside a table with both, another may have only the classes' numbers.
    named = {str(number): name for name, number in numbers.items() if str(number) not in numbers}
    clips = renamed_classes(rows.with_groups_joined(), named)
    if numbers and not recipe.classes:
        found = {name for clip in clips for name in clip.annotation.class_names}
        # A class that is numbered -1 comes last, so that the others keep their numbers.
        order = sorted(found, key=lambda name: (numbers.get(name, 0) < 0, numbers.get(name, 0)))
        clips, class_names = settle_classes(clips, order)
    else:
        clips, class_names = settle_classes(clips, recipe.classes, recipe.class_list)
    if NO_LABEL in class_names and settings.classes is None and not recipe.classes:
        _refuse_minus_one(class_names)
    rows.check_sides(clips, class_names, tables.has_splits)
    clips = _with_frame_rates(clips, recipe, settings.source_fps)
    folds = len(clips[0].annotation.splits) if clips else 1
    listing = Listing(clips, class_names, folds, tables.has_splits, tables.notes)
    listing.columns, listing.class_numbers = tables.described(), numbers
    listing.unlisted = unlisted(clips, tables.finder.sources_in_sight(root_given))
    needs_labels = not class_names and not recipe.reads_queries
    if needs_labels and (candidates := tables.readers[0].columns.may_be_labels):
        listing.owners_notes.append(
            f"no column was read as the label; if it is {' or '.join(candidates[:5])}, say so, as "
            f"in: {columns_option([f'label={candidates[0]}'])}"
        )
    listing.notes += rows.notes()
    if overlapping := count_overlapping(clips):
        listing.notes.append(
            f"{overlapping:,} clips overlap one with another label, which they do not get: to "
            "label every frame, pass --per-video"
        )
    if settings.background_videos:
        if listing.unlisted and any(clip.annotation.group for clip in clips):
            raise InputError(
                f"--background-videos cannot know the groups of {some(listing.unlisted, 3)}, so "
                "they could leak. Give each a row with its group, and no label or times."
            )
        clips += [
            _background_video(tables.finder.at(source), tables.has_splits, folds)
            for source in listing.unlisted
        ]
        listing.unlisted = []
    if not recipe.official and (by_name := sum(len(reader.by_name) for reader in tables.readers)):
        listing.notes.append(f"{plural(by_name, 'source')} found by name, under another path")
    if len(listing.class_names) > max(FEW_CLASSES, 0.8 * len(clips)) and not (
        recipe.classes or recipe.per_video
    ):
        listing.notes.append(
            "most classes have one clip: if the labels are captions, see --columns"
        )
    if any(clip.footage.source.startswith("../") for clip in clips):
        listing.clips = _rebased(clips)
        listing.notes.append("sources are recorded relative to the folder that holds them all")
    return listing


def _background_video(file: File, has_splits: bool, folds: int) -> Clip:
    """It is for training, unless its folder is another split's."""
    named = filter(None, map(split_named, file.source.split("/")[:-1]))
    split = next(named, "train") if has_splits else "train"
    annotation = Annotation(segments=(), splits=(split,) * folds)
    return Clip(make_key(file.source), footage_in(file, file.source), annotation)


def _refuse_minus_one(class_names: list[str]) -> None:
    others = [name for name in class_names if name != NO_LABEL]
    if all(map(str.isdecimal, others)):
        raise InputError(
            "The label -1 may be a class, or mean that a row has no label.\n"
            f"If it is a class, which then comes last: --classes {' '.join(others)} -1\n"
            f"To leave its rows out: --classes {' '.join(others)}"
        )


def _with_frame_rates(clips: list[Clip], recipe: Recipe, given: float | None) -> list[Clip]:
    """Any other --source-fps than the recipe's rates means that the user extracted the images."""
    if given not in (None, *recipe.frame_rates.values()) or not recipe.frame_rates:
        return clips

    @cache
    def rate_of(location: str) -> float | None:
        with suppress(VideoError):  # the build will report it
            first = footage.files_of(location)[0]
            rates = recipe.frame_rates.items()
            return next((rate for pattern, rate in rates if fnmatch(first, f"*/{pattern}")), None)
        return None

    def with_rate(clip: Clip) -> Clip:
        rate = rate_of(clip.footage.location)
        if given and rate not in (None, given):
            raise InputError(
                f"As it is distributed, {clip.footage.source} has {rate:g} images a second, not "
                f"{given:g}: leave out --source-fps."
            )
        return clip.handled(source_fps=rate)

    return [with_rate(clip) if clip.footage.location else clip for clip in clips]


def _rebased(clips: list[Clip]) -> list[Clip]:
    """With sources relative to their common folder: a manifest holds no path out of its root."""
    real = {}
    for location in {clip.footage.location for clip in clips} - {""}:
        folder, name = os.path.split(location)
        real[location] = locations.join(locations.resolve(os.path.realpath(folder)), name)
    if len(drives := {os.path.splitdrive(location)[0].upper() for location in real.values()}) > 1:
        raise InputError(f"The videos must be on one drive, and are on {some(sorted(drives))}")
    common = os.path.commonpath([os.path.dirname(location) for location in real.values()] or ["."])

    def rebased(clip: Clip) -> Clip:
        location = real[clip.footage.location]
        source = printable(locations.relative(location, common))
        return clip.with_footage(source=source, location=location)

    return [rebased(clip) if clip.footage.location else clip for clip in clips]
