"""Times that run on from one file of a group to the next, as those of a BORIS observation do."""

import math
from collections import defaultdict
from collections.abc import Iterator

from kfds.clips.clip import Clip, Segment, Span
from kfds.clips.segments import segments_of, with_segments
from kfds.common.text import some
from kfds.errors import InputError
from kfds.sources.finding.finder import length_of

MISMATCH_SECONDS = 0.5  # for each file


class RunningTimes:
    def __init__(self, table: str, rows: list[tuple[Clip, float]]) -> None:
        """Each row comes with the length of all its group's files. Their times give their order."""
        by_group = defaultdict(list)
        for clip, total in rows:
            by_group[clip.group_name].append((clip, total))
        self.files: dict[str, list[tuple[Clip, Span]]] = {}  # by group: where each lies in it
        for group, members in by_group.items():
            in_order = sorted((clip for clip, _ in members), key=_earliest)
            files = list({clip.key: clip for clip in in_order}.values())
            if any(clip.footage.location for clip in files):
                self.files[group] = _laid_end_to_end(
                    table, files, max(total for _, total in members)
                )

    def in_each_file(self, row: Clip) -> Iterator[Clip]:
        """The row with times within its file; and more, where it goes on into the next."""
        if row.group_name not in self.files:  # its files are absent
            yield row
        for file, extent in self.files.get(row.group_name, ()):
            parts = (_part_in(extent, segment) for segment in segments_of(row))
            if (inside := list(filter(None, parts))) or file.key == row.key:
                yield with_segments(
                    Clip(file.key, file.footage, row.annotation, row.handling), inside
                )


def _earliest(clip: Clip) -> float:
    return min((segment.span.start for segment in segments_of(clip)), default=math.inf)


def _laid_end_to_end(table: str, files: list[Clip], total: float) -> list[tuple[Clip, Span]]:
    laid, start = [], 0.0
    for file in files:
        length = length_of(file.footage.location) if file.footage.location else None
        seconds = length.frames / length.fps if length and length.fps else 0
        laid.append((file, Span(start, start + seconds)))
        start += seconds
    if abs(start - total) > MISMATCH_SECONDS * len(files):
        raise InputError(
            f"{table}: the times of {files[0].group_name!r} run on over {total:g} s, and its "
            f"videos ({some([file.footage.name for file in files])}) last {start:g} s. Each of its "
            "videos must be here, and have a row."
        )
    return laid


def _part_in(file: Span, segment: Segment) -> Segment | None:
    start, end, file_end = segment.span.start, segment.span.end, file.end or 0
    end = file_end if end is None else end
    if start >= file_end or (start < file.start and end <= file.start):
        return None
    bounds = max(start, file.start), min(end, file_end)
    first, last = (round(bound - file.start, 6) for bound in bounds)
    return Segment(segment.class_name, Span(first, last))
