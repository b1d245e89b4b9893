"""A sheet's rows to clips."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from kfds.clips.clip import WHOLE, Annotation, Clip, Footage, Handling, Span
from kfds.clips.keys import make_key
from kfds.clips.names import normal
from kfds.disk.footage import is_video
from kfds.sources.finding.finder import Finder
from kfds.sources.labels import SPLIT_NAMES, split_word
from kfds.sources.recipe import Recipe
from kfds.sources.tables.columns import Columns
from kfds.sources.tables.headers import ROLES, spelled
from kfds.sources.tables.problems import Fault
from kfds.sources.tables.sheet import PLACEHOLDERS, WHOLE_NUMBER, Sheet, text_of, value_of
from kfds.sources.tables.templates import alternatives, fields, getter, place_of
from kfds.sources.tables.times import TimeCell, parse_frame, parse_seconds

TIMES = ("start", "end", "duration")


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
        self.in_frames = bool(roles.get("start_frame") or roles.get("end_frame"))
        self.dropped = dict.fromkeys(map(ord, recipe.drop_from_labels))
        self.class_numbers: dict[str, int] = {}  # where the sheet gives both
        self.split_names = dict(SPLIT_NAMES)
        if flagged := split_word(roles.get("split", "")):  # a column such as is_test
            self.split_names |= dict.fromkeys(("1", "true", "yes"), flagged)
            other = "test" if flagged == "train" else "train"
            self.split_names |= dict.fromkeys(("0", "false", "no"), other)
        self.handling = Handling(max_seconds=recipe.max_seconds)
        self.declared = set(recipe.classes)
        self.by_name: dict[str, str] = {}  # the sources that were found so, with the paths given
        places = {place_of(f, sheet.columns) for role in TIMES for f in fields(roles.get(role, ""))}
        rows = self._rows() if places else ()
        times = [cells[place] for _, cells in rows for place in places if place is not None]
        commas = {time for time in times if isinstance(time, str) and "," in time}
        # Where every comma has three digits after it, only the delimiter says what it means.
        self.decimal_comma = bool(commas) and (
            sheet.delimiter == ";"
            or not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", text.strip()) for text in commas)
        )
        clocks = {time for time in times if isinstance(time, TimeCell)} - {"0:00:00"}
        if clocks and all(clock.endswith(":00") for clock in clocks):
            raise sheet.refusal(
                "its times are all whole minutes, and a spreadsheet takes 1:30 for an hour and a "
                "half. Give them as seconds, or in cells that are formatted as text"
            )

    def __iter__(self) -> Iterator[tuple[int, Clip, list[Fault]]]:
        """Each row's number, its clip, and what is wrong with it."""
        for number, cells in self._rows():
            wrong: list[Fault] = []
            yield number, self._clip(cells, wrong), wrong

    def _rows(self) -> Iterator[tuple[int, list[Any]]]:
        for number, cells in self.sheet.rows():
            yield number, cells + [""] * (self.width - len(cells))

    def _clip(self, cells: list[Any], wrong: list[Fault]) -> Clip:
        self._check_cells(cells, wrong)
        written = self.class_name(cells).translate(self.dropped)
        class_name = sys.intern(normal(written if written in self.declared else value_of(written)))
        if self.columns.names and class_name and class_name not in self.class_numbers:
            number = value_of(self.get["label"](cells))
            self.class_numbers[class_name] = int(number) if WHOLE_NUMBER.fullmatch(number) else 0
        if self.label_place is not None and isinstance(cells[self.label_place], list):
            wrong.append(Fault("a list of labels", "a clip has one label, and this is a list"))
        splits, span = self._splits(cells, wrong), self._span(cells, wrong)
        name, source, location = self._file(cells, (class_name, splits[0]), wrong)
        group = normal(value_of(self.get["group"](cells)))
        annotation = Annotation(
            class_name=class_name,
            group=None if group in ("", normal(source)) else group,
            splits=splits,
            metadata=self._metadata(cells),
        )
        footage = Footage(name, source, location, span)
        return Clip(make_key(name, span), footage, annotation, self.handling)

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

    def _span(self, cells: list[Any], wrong: list[Fault]) -> Span:
        roles = ("start_frame", "end_frame", "duration") if self.in_frames else TIMES
        start, end, duration = (self.get[role](cells) for role in roles)
        if not (start or end or duration or self.in_frames):
            return WHOLE
        try:
            first = self._moment(start) if start else 0
            last = (
                self._moment(end) if end else first + self._moment(duration) if duration else None
            )
        except ValueError as error:
            wrong.append(Fault("a bad time", str(error)))
            return WHOLE
        if last is not None and last <= first:
            wrong.append(
                Fault("an empty range", f"end {end or last} is not after start {start or 0}")
            )
        return Span(first, last, self.in_frames, end_is_sum=bool(duration and not end))

    def _moment(self, text: str) -> float:
        return parse_frame(text) if self.in_frames else parse_seconds(text, self.decimal_comma)

    def _metadata(self, cells: list[Any]) -> str:
        kept = {name: cells[place] for name, place in self.columns.metadata.items()}
        if self.metadata_place is not None:
            cell = cells[self.metadata_place]
            kept = (
                cell if isinstance(cell, dict) else {self.sheet.columns[self.metadata_place]: cell}
            )
        return msgspec.json.encode(kept, enc_hook=_plain).decode()


def _plain(cell: Any) -> Any:
    """For what JSON has no type for, such as NumPy's numbers in rows from Python."""
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)
