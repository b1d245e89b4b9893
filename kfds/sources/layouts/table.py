"""A table with a row per clip: path, and optionally label, start, end, split and group."""

import math
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby

import msgspec

from kfds.errors import InputError
from kfds.sources.clip import WHOLE, Clip, Listing, Span, make_key, normal
from kfds.sources.files import is_video, read_text
from kfds.sources.finder import Finder
from kfds.sources.groups import unify_spellings
from kfds.sources.labels import SPLIT_NAMES, number_classes, unlabelled_among_labelled
from kfds.sources.layouts import unread
from kfds.sources.recipe import Recipe
from kfds.sources.spreadsheet import Sheet, parse_seconds
from kfds.text import plural, printable, some

OWN_COLUMNS = ("path", "label", "start", "end", "split", "group")
SAMPLED_VALUES = 50  # of each column, to see what it holds


def read(recipe: Recipe, root: str, partial: bool) -> Listing:
    text = read_text(recipe.table)
    reader = RowReader(Sheet(text, recipe.table), root)
    lines: dict[str, int] = {}  # by key
    clips, problems = [], []
    for line, cells in Sheet(text, recipe.table):
        clip, wrong = reader.clip(cells)
        if clip.name and not clip.location and not partial:
            wrong.append(f"{clip.name} is not in {root} (--partial skips such rows)")
        if not wrong and (first := lines.setdefault(clip.key, line)) != line:
            wrong.append(f"the same clip as line {first}")
        if wrong:
            problems.append(f"line {line}: {'; '.join(wrong)}")
        else:
            clips.append(clip)
    problems += [
        f"line {lines[clip.key]}: the label is empty, unlike others of its split"
        for clip in unlabelled_among_labelled(clips)
    ]
    count = len(problems)
    unify_spellings(clips)
    problems += _leaks(clips, lines, reader.has("group"))
    if problems:
        what = plural(count, "bad row") if count else "test data in training"
        raise InputError("\n  ".join([f"{recipe.table} has {what}:", *problems]))
    listing = Listing(clips, number_classes(clips, recipe.classes), has_splits=reader.has("split"))
    if any(clip.source.startswith("../") for clip in clips):
        _rebase([clip for clip in clips if clip.location])
        listing.notes.append("sources are recorded relative to the folder that holds them all")
    return listing


class RowReader:
    """Turns cells into a clip. It reads the whole sheet first, to see which columns are used."""

    def __init__(self, sheet: Sheet, root: str) -> None:
        self.width, self.finder = len(sheet.columns), Finder(root)
        self.own = {name: sheet.cells.index(name) for name in OWN_COLUMNS if name in sheet.cells}
        self.delimiter = sheet.delimiter
        commas: set[str] = set()
        samples: dict[int, set[str]] = defaultdict(set)
        for _, cells in sheet:
            for index, cell in enumerate(cells):
                if len(samples[index]) < SAMPLED_VALUES and (cell := cell.strip()):
                    samples[index].add(cell[:100].lower())
            commas.update(t for t in map(self._getter(cells), ("start", "end")) if "," in t)
        self.used = {index for index, values in samples.items() if values}
        # Where every comma has three digits after it, only the delimiter says what it means.
        self.decimal_comma = bool(commas) and (
            sheet.delimiter == ";"
            or not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) for text in commas)
        )
        self.extra = {
            name: index
            for index, name in enumerate(sheet.columns)
            if index not in self.own.values() and (sheet.cells[index] or index in self.used)
        }
        self._check_unread(sheet.name, samples)

    def _check_unread(self, table: str, samples: dict[int, set[str]]) -> None:
        """As metadata, they would give whole videos for ranges, and put test rows in training."""
        meant = unread.meanings({n: samples[i] for n, i in self.extra.items()}, self.has("start"))
        found = {
            n: own for n, own in meant.items() if own.replace("range", "start") not in self.own
        }
        if found:
            wanted = {"range": "a start and an end", "split": "the split"}
            meanings = [f"{name} as {wanted.get(m, f'the {m}')}" for name, m in found.items()]
            raise InputError(
                f"{table} has columns that kfds would not read, but that seem to be meant so: "
                f"{some(meanings)}. Name them start, end (both in seconds) or split. To keep one "
                "as metadata, add an empty column of that name."
            )

    def _swallows_rows(self, cell: str) -> bool:
        """Whether a cell of several lines holds a row, as between two stray quotes."""
        for line in cell.splitlines():
            for piece in line.split(self.delimiter):
                path = piece.strip(' "').replace("\\", "/")
                if (is_video(path) and piece != line) or (path and self.finder.find(path)[1]):
                    return True
        return False

    def has(self, column: str) -> bool:
        return self.own.get(column) in self.used

    def _getter(self, cells: list[str]) -> Callable[[str], str]:
        cells += [""] * (self.width - len(cells))
        return lambda name: cells[self.own[name]].strip() if name in self.own else ""

    def clip(self, cells: list[str]) -> tuple[Clip, list[str]]:
        """The row's clip, and what is wrong with the row."""
        get, wrong = self._getter(cells), []
        if "".join(cells[self.width :]).strip():
            wrong.append(f"more cells than the header's {self.width} (an unquoted separator?)")
        if any(("\n" in cell or "\r" in cell) and self._swallows_rows(cell) for cell in cells):
            wrong.append("check the quotes (a cell runs on over other rows)")
        path = get("path").replace("\\", "/")
        if not path:
            wrong.append("the path is empty")
        source, location = self.finder.find(path) if path else ("", "")
        split = SPLIT_NAMES.get(get("split").lower()) if self.has("split") else "train"
        if split is None:
            wrong.append(f"split must be train, val, test or unused, not {get('split')!r}")
        span = self._span(get("start"), get("end"), wrong)
        metadata = {name: cells[index] for name, index in self.extra.items()}
        clip = Clip(
            name=source,
            key=make_key(source, span),
            source=source,
            location=location,
            class_name=sys.intern(normal(get("label"))),
            group=normal(get("group") or source),
            splits=(split or "",),
            span=span,
            metadata=msgspec.json.encode(metadata).decode(),
        )
        return clip, wrong

    def _span(self, start: str, end: str, wrong: list[str]) -> Span:
        if not start and not end:
            return WHOLE
        try:
            first = parse_seconds(start, self.decimal_comma) if start else 0
            last = parse_seconds(end, self.decimal_comma) if end else None
        except ValueError as error:
            wrong.append(f"the time {error}")
            return WHOLE
        if last is not None and last <= first:
            wrong.append(f"end {end} is not after start {start or 0}")
        return Span(first, last)


def _leaks(clips: list[Clip], lines: dict[str, int], has_groups: bool) -> Iterator[str]:
    """Named groups, and frames of one source, that are in two splits."""
    used = [clip for clip in clips if clip.splits != ("unused",)]
    if has_groups:
        firsts: dict[str, Clip] = {}
        reported = set()
        for clip in used:
            first = firsts.setdefault(clip.group, clip)
            if first.splits != clip.splits and clip.group not in reported:
                reported.add(clip.group)
                yield (
                    f"group {clip.group!r} is in {first.splits[0]} (line {lines[first.key]}) and "
                    f"in {clip.splits[0]} (line {lines[clip.key]}); keep it on one side"
                )
    used.sort(key=lambda clip: (clip.source, clip.span.start))
    for _, same_source in groupby(used, key=lambda clip: clip.source):
        reach: dict[tuple[str, ...], tuple[float, int]] = {}  # by split: the latest end, its line
        for clip in same_source:
            for splits, (end, line) in reach.items():
                if splits != clip.splits and end > clip.span.start:
                    yield (
                        f"{clip.name} has the same frames in {splits[0]} (line {line}) and in "
                        f"{clip.splits[0]} (line {lines[clip.key]})"
                    )
            own = (clip.span.end or math.inf, lines[clip.key])
            reach[clip.splits] = max(own, reach.get(clip.splits, own))


def _rebase(clips: list[Clip]) -> None:
    """Make sources relative to their common folder: a manifest holds no path out of its root."""
    for clip in clips:
        folder, name = os.path.split(clip.location)
        clip.location = os.path.join(os.path.realpath(folder), name)
    common = os.path.commonpath([os.path.dirname(clip.location) for clip in clips] or ["."])
    for clip in clips:
        source = printable(os.path.relpath(clip.location, common).replace(os.sep, "/"))
        if clip.group == normal(clip.source):
            clip.group = normal(source)
        clip.source = source
