"""Tables with a row per clip: a path, and optionally a label, a range, a split and a group."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache

from kfds.clips.clip import Clip, Listing
from kfds.clips.names import loose, normal
from kfds.common.text import plural, printable, some
from kfds.disk import footage, locations
from kfds.errors import InputError, VideoError
from kfds.options.building import Settings
from kfds.sources.finding.files import unlisted
from kfds.sources.finding.finder import ANY_FOLDER
from kfds.sources.labels import number_classes, split_named, unlabelled_among_labelled
from kfds.sources.recipe import Recipe
from kfds.sources.tables.lengths import check_seconds
from kfds.sources.tables.problems import Fault, crossing_groups, refuse, shared_frames
from kfds.sources.tables.reading import open_tables
from kfds.sources.tables.rows import RowReader
from kfds.sources.tables.sheet import columns_option
from kfds.splits.groups import unify_spellings

NO_LABEL = "-1"  # where a whole split has it
FEW_CLASSES = 50  # more, each with one clip, look like captions
ADVICE = {
    "no file": "--partial skips those without a file",
    "no label": "if the column holds no labels, pass --columns label=",
}


def read(recipe: Recipe, root: str, root_given: bool, partial: bool, settings: Settings) -> Listing:
    """Without a root from the user, paths start at their table's folder."""
    tables = open_tables(recipe, root, root_given)
    recipe, rows = tables.recipe, Rows(tables.readers)
    rows.read(root, partial)
    clips = rows.clips
    numbers = {name: n for reader in tables.readers for name, n in reader.class_numbers.items()}
    named = {str(number): name for name, number in numbers.items()}
    for clip in (clip for clip in clips if clip.class_name not in numbers) if numbers else ():
        clip.class_name = named.get(clip.class_name, clip.class_name)  # from a table without names
    found = {clip.class_name for clip in clips} - {""}
    if numbers and not recipe.classes:
        # A class that is numbered -1 comes last, so that the others keep their numbers.
        order = sorted(found, key=lambda name: (numbers.get(name, 0) < 0, numbers.get(name, 0)))
        class_names = number_classes(clips, order)
    else:
        class_names = number_classes(clips, recipe.classes, recipe.class_list)
    if NO_LABEL in class_names and settings.classes is None and not recipe.classes:
        _refuse_minus_one(class_names)
    rows.check_sides(class_names, tables.has_splits)
    folds = len(clips[0].splits) if clips else 1
    listing = Listing(clips, class_names, folds, tables.has_splits, tables.notes)
    listing.columns, listing.class_numbers = tables.described(), numbers
    listing.unlisted = unlisted(clips, tables.finder.sources_in_sight(root_given))
    _give_frame_rates(clips, recipe, settings.source_fps)
    if not class_names and (candidates := tables.readers[0].columns.may_be_labels):
        listing.owners_notes.append(
            f"no column was read as the label; if it is {' or '.join(candidates[:5])}, say so, as "
            f"in: {columns_option([f'label={candidates[0]}'])}"
        )
    if rows.repeats:
        listing.notes.append(f"{plural(rows.repeats, 'row')} left out for repeating another")
    if not recipe.official and (by_name := sum(len(reader.by_name) for reader in tables.readers)):
        listing.notes.append(f"{plural(by_name, 'source')} found by name, under another path")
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

    def read(self, root: str, partial: bool) -> None:
        annotations: dict[str, tuple[str, tuple[str, ...]]] = {}
        for sheet, reader in enumerate(self.readers):
            first = len(self.clips)
            for line, clip, wrong in reader:
                annotation = clip.class_name, clip.splits
                if clip.name and not clip.location and not partial:
                    is_first = len(self.clips) == first and not reader.sheet.has_header
                    advice = '; if it is a title, put "# " before it' if is_first else ""
                    wrong.append(Fault("no file", f"{clip.name} is not in {root}{advice}"))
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
            check_seconds(reader, self.clips[first:])
        labelled = {clip.splits for clip in self.clips if clip.class_name != NO_LABEL}
        for clip in (clip for clip in self.clips if clip.splits not in labelled):
            clip.class_name = ""
        for clip in unlabelled_among_labelled(self.clips):
            empty = Fault("no label", "the label is empty, unlike others of its split")
            self._add(self._place(clip), [empty])
        self._refuse_faults()

    def check_sides(self, class_names: list[str], has_splits: bool) -> None:
        """Once the classes are known: that no clip is another's file, and that nothing leaks."""
        self._find_namesakes(class_names, has_splits)
        unify_spellings(self.clips)
        self._find_leaks()
        self._refuse_faults()

    def _refuse_faults(self) -> None:
        names = [reader.sheet.name for reader in self.readers]
        what = plural(self.bad_rows, "bad row") if self.bad_rows else "test data in training"
        kinds = {fault.kind for fault in self.faults}
        what += "".join(f" ({advice})" for kind, advice in ADVICE.items() if kind in kinds)
        refuse(f"{some(names)} {'has' if len(names) == 1 else 'have'} {what}", self.faults)

    def _find_namesakes(self, class_names: list[str], has_splits: bool) -> None:
        """Folders often number their files anew, so another's 3.mp4 may be another video."""
        classes = set(map(loose, class_names))
        for clip in self.clips:
            reader = self.readers[self.places[clip.key][0]]
            path = reader.by_name.get(clip.source)
            # A published dataset's names are unique, wherever a copy has put them.
            if path is None or path.startswith(ANY_FOLDER) or reader.recipe.published:
                continue
            above = clip.source.removeprefix(f"{reader.finder.base}/").split("/")
            folders = above[: -path.count("/") - 1]
            filed_as = classes.intersection(map(loose, folders)) if clip.class_name else set()
            sides = set(filter(None, map(split_named, folders))) if has_splits else set()
            if (filed_as and loose(clip.class_name) not in filed_as) or (
                sides and not sides.intersection(clip.splits) and "unused" not in clip.splits
            ):
                template = reader.columns.roles["path"]
                anywhere = f"path={ANY_FOLDER}{template if '{' in template else f'{{{template}}}'}"
                text = (
                    f"{path} is only found as {clip.source}, in the folder of another class or "
                    f"split; if that is the video, pass {columns_option([anywhere])}"
                )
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
        table = f"{os.path.basename(sheet.name)}, " if len(self.readers) > 1 else ""
        return f"{table}{sheet.unit} {line}"


def _refuse_minus_one(class_names: list[str]) -> None:
    others = [name for name in class_names if name != NO_LABEL]
    if all(map(str.isdecimal, others)):
        raise InputError(
            "The label -1 may be a class, or mean that a row has no label.\n"
            f"If it is a class, which then comes last: --classes {' '.join(others)} -1\n"
            f"To leave its rows out: --classes {' '.join(others)}"
        )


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
