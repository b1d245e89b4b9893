"""Rows of one video, or of one range, that together make one clip."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from kfds.clips.clip import Clip, Segment, Span
from kfds.clips.segments import segments_of, with_segments


class Gathered:
    def __init__(self, first: Clip) -> None:
        self.first = first
        self.segments = dict.fromkeys(segments_of(first))
        self.groups = {first.group_name: None} if first.annotation.group else {}
        self.metadata = msgspec.json.decode(first.annotation.metadata)
        self.differing: set[str] = set()  # fields, which no one value could stand for

    def repeats(self, row: Clip) -> bool:
        return all(segment in self.segments for segment in segments_of(row))

    def add(self, row: Clip) -> None:
        self.segments.update(dict.fromkeys(segments_of(row)))
        if row.annotation.group:
            self.groups[row.group_name] = None
        if row.annotation.metadata != self.first.annotation.metadata:
            fields = msgspec.json.decode(row.annotation.metadata)
            names = fields.keys() | self.metadata.keys()
            self.differing |= {
                name for name in names if fields.get(name) != self.metadata.get(name)
            }

    def clip(self, of_frames: bool) -> Clip:
        """`of_frames`: each row labels one frame, so that rows in a run are one segment."""
        kept = {name: value for name, value in self.metadata.items() if name not in self.differing}
        group, metadata = next(iter(self.groups), None), msgspec.json.encode(kept).decode()
        segments = _runs(self.segments) if of_frames else self.segments
        return with_segments(self.first.annotated(group=group, metadata=metadata), segments)


def _runs(segments: Iterable[Segment]) -> Iterator[Segment]:
    by_class = defaultdict(list)
    for segment in segments:
        by_class[segment.class_name].append(segment.span)
    for class_name, spans in by_class.items():
        run, *later = sorted(spans, key=lambda span: span.start)
        for span in later:
            if (span.start, span.in_frames) == (run.end, run.in_frames):
                run = Span(run.start, span.end, run.in_frames)
            else:
                yield Segment(class_name, run)
                run = span
        yield Segment(class_name, run)
