"""Tables with a row per clip: a path, and optionally a label, a range, a split and a group."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache

from kfds import footage, locations
from kfds.errors import InputError, VideoError
from kfds.sources.clip import Clip, Listing, loose, normal
from kfds.sources.files import unlisted, without_suffixes
from kfds.sources.groups import unify_spellings
from kfds.sources.labels import SPLIT_NAMES, number_classes, unlabelled_among_labelled
from kfds.sources.recipe import Recipe
from kfds.sources.tables.problems import Fault, crossing_groups, refuse, shared_frames
from kfds.sources.tables.reading import open_tables
from kfds.sources.tables.rows import RowReader
from kfds.text import plural, printable, some

NO_LABEL = "-1"  # where a whole split has it
COUNTER = re.compile(r"[^\d/]{0,6}\d{1,4}")
FEW_CLASSES = 50  # more, each with one clip, look like captions


def read(
    recipe: Recipe, root: str, root_given: bool, partial: bool, source_fps: float | None
) -> Listing:
    """Without a root from the user, paths start at their table's folder."""
    tables = open_tables(recipe, root, root_given)
    recipe, rows = tables.recipe, Rows(tables.readers)
    rows.read(root, partial, tables.has_splits)
    clips = rows.clips
    numbers = {name: n for reader in tables.readers for name, n in reader.class_numbers.items()}
    named = {str(number): name for name, number in numbers.items()}
    for clip in (clip for clip in clips if clip.class_name not in numbers) if numbers else ():
        clip.class_name = named.get(clip.class_name, clip.class_name)  # from a table without names
    if numbers and not recipe.classes:
        declared = sorted(
            {clip.class_name for clip in clips} - {""}, key=lambda n: numbers.get(n, 0)
        )
    else:
        declared = recipe.classes
    listing = Listing(
        clips,
        number_classes(clips, declared, recipe.class_numbers),
        len(clips[0].splits) if clips else 1,
        tables.has_splits,
        tables.notes,
        columns=tables.described(),
        class_numbers=numbers,
    )
    listing.unlisted = unlisted(clips, tables.finder.sources_in_sight(root_given))
    _give_frame_rates(clips, recipe, source_fps)
    if rows.repeats:
        listing.notes.append(f"{plural(rows.repeats, 'row')} left out for repeating another")
    if by_stem := sum(len(reader.by_stem) for reader in tables.readers) * (not recipe.official):
        listing.notes.append(f"{plural(by_stem, 'source')} found by name, under another path")
    if len(listing.class_names) > max(FEW_CLASSES, 0.8 * len(clips)) and not recipe.classes:
        listing.notes.append(
            "most classes have one clip: if the labels are captions, see --columns"
        )
    if any(clip.source.startswith("../") for clip in clips):
        _rebase([clip for clip in clips if clip.location])
        listing.notes.append("sources are recorded relative to the folder that holds them all")
    return listing


@dataclass
class Rows:
    """The clips of all sheets, refused unless every row is sound."""

    readers: list[RowReader]
    clips: list[Clip] = field(default_factory=list)
    places: dict[str, tuple[int, int]] = field(default_factory=dict)  # by key: sheet and line
    faults: list[Fault] = field(default_factory=list)
    bad_rows: int = 0
    repeats: int = 0

    def read(self, root: str, partial: bool, has_splits: bool) -> None:
        annotations: dict[str, tuple[str, tuple[str, ...]]] = {}
        for sheet, reader in enumerate(self.readers):
            for line, clip, wrong in reader:
                annotation = clip.class_name, clip.splits
                if clip.name and not clip.location and not partial:
                    wrong.append(Fault("no file", f"{clip.name} is not in {root}"))
                if self.clips and len(clip.splits) != len(self.clips[0].splits):
                    wrong.append(Fault("other folds", "it has another number of folds than others"))
                if not wrong and clip.key in self.places:
                    if reader.recipe.rows_may_repeat and annotations[clip.key] == annotation:
                        self.repeats += 1
                        continue
                    wrong.append(Fault("a repeated clip", f"the same clip as {self._place(clip)}"))
                if wrong:
                    self._add(self._named(sheet, line), wrong)
                else:
                    self.places[clip.key], annotations[clip.key] = (sheet, line), annotation
                    self.clips.append(clip)
        labelled = {clip.splits for clip in self.clips if clip.class_name != NO_LABEL}
        for clip in (clip for clip in self.clips if clip.splits not in labelled):
            clip.class_name = ""
        self._find_namesakes(has_splits)
        for clip in unlabelled_among_labelled(self.clips):
            empty = Fault("no label", "the label is empty, unlike others of its split")
            self._add(self._place(clip), [empty])
        unify_spellings(self.clips)
        self._find_leaks()
        names = [reader.sheet.name for reader in self.readers]
        what = plural(self.bad_rows, "bad row") if self.bad_rows else "test data in training"
        if any(fault.kind == "no file" for fault in self.faults):
            what += " (--partial skips those without a file)"
        refuse(f"{some(names)} {'has' if len(names) == 1 else 'have'} {what}", self.faults)

    def _find_namesakes(self, has_splits: bool) -> None:
        """Where each folder numbers its files anew, another's 3.mp4 is another video."""
        given = {source: path for reader in self.readers for source, path in reader.by_stem.items()}
        classes = set(map(loose, {clip.class_name for clip in self.clips}))
        for clip in self.clips if given else ():
            if COUNTER.fullmatch(without_suffixes(given.get(clip.source, ""))):
                folders = set(map(loose, clip.source.split("/")[:-1]))
                other_class = folders & classes and loose(clip.class_name) not in folders
                scored = set(map(SPLIT_NAMES.get, folders)) & {"val", "test"}
                if other_class or (has_splits and scored and clip.splits == ("train",)):
                    text = f"{given[clip.source]} is only found as {clip.source}: give its folder"
                    self._add(self._place(clip), [Fault("a file of another class or split", text)])

    def _find_leaks(self) -> None:
        grouped = any(
            r.columns.roles.get("group") and not r.recipe.groups_may_cross for r in self.readers
        )
        for fold in range(len(self.clips[0].splits) if self.clips else 0):
            if grouped:
                self.faults += crossing_groups(self.clips, fold, self._place)
            self.faults += shared_frames(self.clips, fold, self._place)

    def _add(self, place: str, wrong: list[Fault]) -> None:
        self.bad_rows += 1
        self.faults += [Fault(fault.kind, f"{place}: {fault.text}") for fault in wrong]

    def _place(self, clip: Clip) -> str:
        return self._named(*self.places[clip.key])

    def _named(self, number: int, line: int) -> str:
        sheet = self.readers[number].sheet
        own = f"{os.path.basename(sheet.name)}, " if len(self.readers) > 1 else ""
        return f"{own}{sheet.unit} {line}"


def _give_frame_rates(clips: list[Clip], recipe: Recipe, given: float | None) -> None:
    """Any other --source-fps than the recipe's rates means that the user extracted the images."""
    if given not in (None, *recipe.frame_rates.values()) or not recipe.frame_rates:
        return

    @cache
    def rate_of(location: str) -> float | None:
        with suppress(VideoError):  # the build will report it
            first = footage.files_of(location)[0]
            rates = recipe.frame_rates.items()
            return next((rate for pattern, rate in rates if fnmatch(first, f"*/{pattern}")), None)
        return None

    for clip in (clip for clip in clips if clip.location):
        clip.source_fps = rate_of(clip.location)
        if given and clip.source_fps not in (None, given):
            raise InputError(
                f"As it is distributed, {clip.source} has {clip.source_fps:g} images a second, not "
                f"{given:g}: leave out --source-fps."
            )


def _rebase(clips: list[Clip]) -> None:
    """Make sources relative to their common folder: a manifest holds no path out of its root."""
    for clip in clips:
        folder, name = os.path.split(clip.location)
        clip.location = locations.join(locations.resolve(os.path.realpath(folder)), name)
    if len(drives := {os.path.splitdrive(clip.location)[0].upper() for clip in clips}) > 1:
        raise InputError(f"The videos must be on one drive, and are on {some(sorted(drives))}")
    common = os.path.commonpath([os.path.dirname(clip.location) for clip in clips] or ["."])
    for clip in clips:
        source = printable(locations.relative(clip.location, common))
        if clip.group == normal(clip.source):
            clip.group = normal(source)
        clip.source = source
