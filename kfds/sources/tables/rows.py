"""A sheet's rows to clips."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from kfds.clips.clip import WHOLE, Annotation, Clip, Footage, Handling, Segment
from kfds.clips.keys import key_under
from kfds.clips.names import normal
from kfds.clips.segments import with_segments
from kfds.common.queries import QUERY
from kfds.common.region import CROP_FORMS, plain_crop
from kfds.disk.footage import is_video
from kfds.sources.finding.finder import Finder
from kfds.sources.labels import SPLIT_NAMES, split_word
from kfds.sources.recipe import Recipe
from kfds.sources.tables.columns import Columns
from kfds.sources.tables.headers import ROLES, spelled
from kfds.sources.tables.problems import Fault
from kfds.sources.tables.ranges import BadRange, RangeReader
from kfds.sources.tables.running_on import RunningTimes
from kfds.sources.tables.sheet import PLACEHOLDERS, WHOLE_NUMBER, Sheet, text_of, value_of
from kfds.sources.tables.templates import alternatives, getter, place_of


class RowReader:
    def __init__(self, sheet: Sheet, columns: Columns, recipe: Recipe, finder: Finder) -> None:
        self.sheet, self.columns, self.recipe, self.finder = sheet, columns, recipe, finder
        roles, self.width = columns.roles, len(sheet.columns)
        self.split = "train"  # for a sheet without a column of them
        self.get = {role: getter(roles.get(role, ""), sheet.columns) for role in ROLES}
        self.paths = [getter(path, sheet.columns) for path in alternatives(roles["path"])]
        self.class_name = (
            getter(columns.names, sheet.columns) if columns.names else self.get["label"]
        )
        self.label_place, self.split_place, self.metadata_place = (
            place_of(roles[role], sheet.columns) if roles.get(role) else None
            for role in ("label", "split", "metadata")
        )
        self.dropped = dict.fromkeys(map(ord, recipe.drop_from_labels))
        self.class_numbers: dict[str, int] = {}  # where the sheet gives both
        self.split_names = SPLIT_NAMES | recipe.renamed_splits
        if flagged := split_word(roles.get("split", "")):  # a column such as is_test
            self.split_names |= dict.fromkeys(("1", "true", "yes"), flagged)
            other = "test" if flagged == "train" else "train"
            self.split_names |= dict.fromkeys(("0", "false", "no"), other)
        self.handling = Handling(max_seconds=recipe.max_seconds)
        self.declared = set(recipe.classes)
        self.by_name: dict[str, str] = {}  # the sources that were found so, with the paths given
        self.ranges = RangeReader(sheet, roles, recipe)
        self.bad_segments = 0  # that are left out of a published table

    def __iter__(self) -> Iterator[tuple[int, Clip, list[Fault]]]:
        """Each row's number, its clip, and what is wrong with it."""
        running_times = self._running_times()
        for number, cells in self._rows():
            wrong: list[Fault] = []
            clip = self._clip(cells, wrong)
            for part in running_times.in_each_file(clip) if running_times and not wrong else [clip]:
                yield number, part, wrong

    def _running_times(self) -> RunningTimes | None:
        if not self.columns.roles.get("total"):
            return None
        rows = []
        for _, cells in self._rows():
            total = None
            with suppress(BadRange):  # the other rows of its group have it too
                total = self.ranges.between("", self.get["total"](cells), "", "").end
            rows.append((self._clip(cells, []), total or 0))
        return RunningTimes(self.sheet.name, rows)

    def _rows(self) -> Iterator[tuple[int, list[Any]]]:
        for number, cells in self.sheet.rows():
            yield number, cells + [""] * (self.width - len(cells))

    def _clip(self, cells: list[Any], wrong: list[Fault]) -> Clip:
        self._check_cells(cells, wrong)
        splits, class_names = self._splits(cells, wrong), self._class_names(cells)
        class_name = class_names[0] if class_names else ""
        name, source, location = self._file(cells, (class_name, splits[0]), wrong)
        span, segments = WHOLE, list[Segment]()
        try:
            span = self.ranges.of_row(cells, location)
            segments = self._listed_segments(cells, location)
        except BadRange as error:
            wrong.append(Fault(error.kind, str(error)))
        if class_names and span == WHOLE and self.ranges.are_instants and not wrong:
            wrong.append(Fault("a bad time", "its time is empty"))
        query = self.get[QUERY](cells)
        if self.recipe.per_video:
            if query and span != WHOLE and not class_names:
                reason = "its text is for a range, so leave out --per-video"
                wrong.append(Fault("a text for a range", reason))
            # A range without a label is kept until it is known whether its split has labels.
            is_range = span != WHOLE and not self.ranges.are_single_frames
            named = class_names or ([""] if is_range else [])
            segments += [Segment(class_name, span) for class_name in named]
            span = WHOLE
        elif len(class_names) > 1:
            segments = [Segment(class_name, WHOLE) for class_name in class_names]
        group = normal(value_of(self.get["group"](cells)))
        crop = self._crop(cells, wrong)
        annotation = Annotation(
            class_name=class_name,
            group=None if group in ("", normal(source)) else group,
            splits=splits,
            metadata=self._metadata(cells, query),
        )
        footage = Footage(name, source, location, span, f"{crop or ''} {query}".strip())
        clip = Clip(key_under(name, footage), footage, annotation, self.handling)
        clip = clip.handled(crop=crop) if crop else clip
        return with_segments(clip, segments) if segments or self.recipe.per_video else clip

    def _crop(self, cells: list[Any], wrong: list[Fault]) -> str | None:
        text = value_of(self.get["crop"](cells))
        try:
            return plain_crop(text) if text else None
        except ValueError:
            wrong.append(Fault("a bad crop", f"the crop must be {CROP_FORMS}, not {text!r}"))
            return None

    def _class_names(self, cells: list[Any]) -> list[str]:
        """Several, where JSON or Python has a list."""
        cell = None if self.label_place is None else cells[self.label_place]
        if isinstance(cell, list | tuple):
            return list(filter(None, map(self._class_named, map(text_of, cell))))
        class_name = self._class_named(self.class_name(cells))
        if self.columns.names and class_name and class_name not in self.class_numbers:
            number = value_of(self.get["label"](cells))
            self.class_numbers[class_name] = int(number) if WHOLE_NUMBER.fullmatch(number) else 0
        return [class_name] if class_name else []

    def _class_named(self, text: str) -> str:
        written = text.translate(self.dropped)
        return sys.intern(normal(written if written in self.declared else value_of(written)))

    def _listed_segments(self, cells: list[Any], location: str) -> list[Segment]:
        """From one cell, such as "pour 1.5 4;stir 3 9"."""
        segments = []
        for item in filter(str.strip, value_of(self.get["segments"](cells)).split(";")):
            if len(parts := item.strip().rsplit(None, 2)) < 3:
                raise BadRange("a bad time", f"{item!r} is not a label, a start and an end")
            label, start, end = parts
            try:
                segments.append(
                    Segment(self._class_named(label), self.ranges.between(start, end, "", location))
                )
            except BadRange:
                if not self.recipe.published:  # which its users cannot be asked to mend
                    raise
                self.bad_segments += 1
        return segments

    def _check_cells(self, cells: list[str], wrong: list[Fault]) -> None:
        if "".join(cells[self.width :]).strip():
            text = f"more cells than the {self.width} columns (an unquoted separator?)"
            wrong.append(Fault("too many cells", text))
        if self.sheet.delimiter and any(
            ("\n" in cell or "\r" in cell) and self._swallows_rows(cell) for cell in cells
        ):
            wrong.append(Fault("stray quotes", "check the quotes (a cell runs on over other rows)"))

    def _swallows_rows(self, cell: str) -> bool:
        """Whether a cell of several lines holds a row, as between two stray quotes."""
        for line in cell.splitlines():
            for piece in line.split(self.sheet.delimiter):
                path = piece.strip(' "').replace("\\", "/")
                if (is_video(path) and piece != line) or (path and self.finder.at(path).location):
                    return True
        return False

    def _file(
        self, cells: list[Any], folders: tuple[str, str], wrong: list[Fault]
    ) -> tuple[str, str, str]:
        """The clip's name, source and location. `folders` tell files of one name apart."""
        paths = [text.replace("\\", "/") for get in self.paths if (text := get(cells))]
        if not paths or paths[0] in PLACEHOLDERS:
            wrong.append(Fault("no path", "the path is empty"))
            return "", "", ""
        if paths[0].endswith(".0"):
            paths.append(value_of(paths[0]))
        for path in paths:
            if (file := self.finder.at(path)).location:
                break
            if copies := self.finder.search(path, folders):
                if len(copies) > 1:
                    text = f"{path} may be {copies[0].source}, {copies[1].source}"
                    wrong.append(Fault("a name that several files have", text))
                file = copies[0]
                self.by_name[file.source] = path
                break
        else:
            file = self.finder.at(paths[0])
            if spelled("path", paths):
                wrong.append(Fault("a header's words", "this seems to be a header; put it first"))
        # An official name is the same in every copy, however its files are laid out.
        return paths[0] if self.recipe.official else file.source, *file

    def _splits(self, cells: list[Any], wrong: list[Fault]) -> tuple[str, ...]:
        """A list of them, as JSON can hold, has one for each fold."""
        if not self.columns.roles.get("split"):
            return (self.split,)
        cell = None if self.split_place is None else cells[self.split_place]
        texts = (
            map(text_of, cell)
            if cell and isinstance(cell, list)
            else [value_of(self.get["split"](cells))]
        )
        splits = []
        for text in texts:
            splits.append(self.split_names.get(text.lower(), ""))
            if not splits[-1]:
                problem = f"split must be train, val, test or unused, not {text!r}"
                wrong.append(Fault("an unknown split", problem))
        return tuple(splits)

    def _metadata(self, cells: list[Any], query: str) -> str:
        kept = {name: cells[place] for name, place in self.columns.metadata.items()}
        if self.metadata_place is not None:
            cell = cells[self.metadata_place]
            kept = (
                cell if isinstance(cell, dict) else {self.sheet.columns[self.metadata_place]: cell}
            )
        kept = kept | {QUERY: query} if query else kept
        return msgspec.json.encode(kept, enc_hook=_plain).decode()


def _plain(cell: Any) -> Any:
    """For what JSON has no type for, such as NumPy's numbers in rows from Python."""
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)
