"""The rows of all tables as clips, with every bad row and leak refused at once."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from kfds.clips.clip import Annotation, Clip
from kfds.clips.names import group_identity, loose
from kfds.clips.segments import segments_of, with_classes
from kfds.common.text import plural, some
from kfds.sources.finding.finder import ANY_FOLDER
from kfds.sources.labels import (
    split_named,
)
from kfds.sources.tables.gathering import Gathered
from kfds.sources.tables.lengths import check_seconds
from kfds.sources.tables.problems import Fault, crossing_groups, refuse, shared_frames
from kfds.sources.tables.rows import RowReader
from kfds.sources.tables.sheet import columns_option
from kfds.splits.groups import join, unify_spellings

NO_LABEL = "-1"  # where a whole split has it
ADVICE = {
    "no file": "--partial skips those without a file",
    "a repeated clip": (
        "if the rows are a video's timed labels, pass --per-video; if they are questions, "
        "--columns query=COLUMN"
    ),
    "no label": "if the column holds no labels, pass --columns label=",
}


@dataclass
class CheckedRows:
    """The clips of all sheets, refused unless every row is sound."""

    readers: list[RowReader]
    clips: dict[str, Clip] = field(default_factory=dict)  # by key, like the next two
    gathered: dict[str, Gathered] = field(default_factory=dict)  # those of several rows
    places: dict[str, tuple[int, int]] = field(default_factory=dict)  # sheet and line
    faults: list[Fault] = field(default_factory=list)
    bad_rows: int = 0
    repeats: int = 0

    def read(self, root: str, partial: bool) -> None:
        unlabelled: dict[str, str] = {}  # by key: its first row without a label
        for sheet, reader in enumerate(self.readers):
            rows: list[Clip] = []
            for line, clip, wrong in reader:
                footage = clip.footage
                if footage.name and not footage.location and not partial:
                    is_first = not (rows or reader.sheet.has_header)
                    advice = '; if it is a title, put "# " before it' if is_first else ""
                    wrong.append(Fault("no file", f"{footage.name} is not in {root}{advice}"))
                if not wrong and (fault := self._take(clip, reader)):
                    wrong.append(fault)
                if wrong:
                    self._add(self._named(sheet, line), wrong)
                else:
                    self.places.setdefault(clip.key, (sheet, line))
                    if not _is_labelled(clip.annotation):
                        unlabelled.setdefault(clip.key, self._named(sheet, line))
                    rows.append(clip)
            check_seconds(reader, rows)
        for key, gathered in self.gathered.items():
            sheet, _ = self.places[key]
            self.clips[key] = gathered.clip(self.readers[sheet].ranges.are_single_frames)
        self._settle_unlabelled(unlabelled)
        self._refuse_faults()

    def _take(self, row: Clip, reader: RowReader) -> Fault | None:
        """As a new clip, or as one more label of the clip that has its video and range."""
        splits, per_video = row.annotation.splits, reader.recipe.per_video
        if self.clips and len(splits) != len(next(iter(self.clips.values())).annotation.splits):
            return Fault("other folds", "it has another number of folds than others")
        first = self.clips.setdefault(row.key, row)
        if first is row:
            return None
        gathered = self.gathered.get(row.key) or Gathered(first)
        repeats, may_repeat = gathered.repeats(row), per_video or reader.recipe.rows_may_repeat
        if per_video and splits != first.annotation.splits:
            return Fault(
                "a video in two splits", f"its video is in another split in {self._place(row)}"
            )
        if (
            splits != first.annotation.splits
            or (repeats and not may_repeat)
            or not (per_video or repeats or first.annotation.class_name)
        ):
            return Fault("a repeated clip", f"the same clip as {self._place(row)}")
        self.repeats += repeats and (bool(segments_of(row)) or not per_video)
        if per_video or not repeats:
            gathered.add(row)
            self.gathered[row.key] = gathered
        return None

    def _settle_unlabelled(self, places: dict[str, str]) -> None:
        """A whole split may lack labels. In any other, a recording without one is background."""
        annotations = (clip.annotation for clip in self.clips.values())
        labelled = {a.splits for a in annotations if a.class_names not in ((), (NO_LABEL,))}
        for key, clip in self.clips.items():
            annotation = clip.annotation
            if annotation.splits not in labelled:
                self.clips[key] = clip.annotated(class_name="", segments=None)
            elif annotation.splits != ("unused",) and not _is_labelled(annotation):
                empty = Fault("no label", "the label is empty, unlike others of its split")
                self._add(places[key], [empty])
            elif annotation.segments:  # of an unused video, whose empty labels go
                self.clips[key] = with_classes(clip, {})

    def with_groups_joined(self) -> list[Clip]:
        """People who are in one clip cannot be on two sides."""
        clips = unify_spellings(list(self.clips.values()))
        shared = [found.groups for found in self.gathered.values() if len(found.groups) > 1]
        if not shared:
            return clips
        names = [name for groups in shared for name in groups]
        names += [clip.annotation.group for clip in clips if clip.annotation.group]
        spelled = {group_identity(name): name for name in names}  # as the clips have it, if any do
        chains = ([spelled[group_identity(name)] for name in groups] for groups in shared)
        pairs = [pair for groups in chains for pair in pairwise(groups)]
        return join(clips, pairs, also_named=spelled.values())

    def notes(self) -> Iterator[str]:
        if self.repeats:
            yield f"{plural(self.repeats, 'row')} left out for repeating another"
        if bad := sum(reader.bad_segments for reader in self.readers):
            yield f"{plural(bad, 'label')} left out for a range that cannot be"
        if fields := sorted({name for found in self.gathered.values() for name in found.differing}):
            yield f"fields left out where they differ among the rows of one clip: {some(fields)}"

    def check_sides(self, clips: list[Clip], class_names: list[str], has_splits: bool) -> None:
        """Once the classes are known: that no clip is another's file, and that nothing leaks."""
        self._find_namesakes(clips, class_names, has_splits)
        self._find_leaks(clips)
        self._refuse_faults()

    def _refuse_faults(self) -> None:
        names = [reader.sheet.name for reader in self.readers]
        what = plural(self.bad_rows, "bad row") if self.bad_rows else "test data in training"
        kinds = {fault.kind for fault in self.faults}
        what += "".join(f" ({advice})" for kind, advice in ADVICE.items() if kind in kinds)
        refuse(f"{some(names)} {'has' if len(names) == 1 else 'have'} {what}", self.faults)

    def _find_namesakes(self, clips: list[Clip], class_names: list[str], has_splits: bool) -> None:
        """Folders often number their files anew, so another's 3.mp4 may be another video."""
        classes = set(map(loose, class_names))
        for clip in clips:
            sheet, _ = self.places[clip.key]
            reader, source, annotation = self.readers[sheet], clip.footage.source, clip.annotation
            path = reader.by_name.get(source)
            # A published dataset's names are unique, wherever a copy has put them.
            if path is None or path.startswith(ANY_FOLDER) or reader.recipe.published:
                continue
            above = source.removeprefix(f"{reader.finder.base}/").split("/")
            folders = above[: -path.count("/") - 1]
            filed_as = classes.intersection(map(loose, folders)) if annotation.class_name else set()
            in_other_class = filed_as and loose(annotation.class_name) not in filed_as
            sides = set(filter(None, map(split_named, folders))) if has_splits else set()
            in_other_split = sides and sides.isdisjoint(annotation.splits)
            if in_other_class or (in_other_split and "unused" not in annotation.splits):
                template = reader.columns.roles["path"]
                anywhere = f"path={ANY_FOLDER}{template if '{' in template else f'{{{template}}}'}"
                text = (
                    f"{path} is only found as {source}, in the folder of another class or "
                    f"split; if that is the video, pass {columns_option([anywhere])}"
                )
                self._add(self._place(clip), [Fault("a file of another class or split", text)])

    def _find_leaks(self, clips: list[Clip]) -> None:
        grouped = any(
            r.columns.roles.get("group") and not r.recipe.groups_may_cross for r in self.readers
        )
        for fold in range(len(clips[0].annotation.splits) if clips else 0):
            if grouped:
                self.faults += crossing_groups(clips, fold, self._place)
            self.faults += shared_frames(clips, fold, self._place)

    def _add(self, place: str, wrong: list[Fault]) -> None:
        self.bad_rows += 1
        self.faults += [Fault(fault.kind, f"{place}: {fault.text}") for fault in wrong]

    def _place(self, clip: Clip) -> str:
        return self._named(*self.places[clip.key])

    def _named(self, number: int, line: int) -> str:
        sheet = self.readers[number].sheet
        table = f"{os.path.basename(sheet.name)}, " if len(self.readers) > 1 else ""
        return f"{table}{sheet.unit} {line}"


def _is_labelled(annotation: Annotation) -> bool:
    if annotation.segments is None:
        return bool(annotation.class_name)
    return all(segment.class_name for segment in annotation.segments)
