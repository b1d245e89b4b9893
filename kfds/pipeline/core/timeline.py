"""From a clip's timed labels to the labels of each of its samples, and of their keyframes.

They follow from the row's times alone, so a new label never needs decoding.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kfds.clips.clip import Span
from kfds.common.arrays import Array
from kfds.store.row import LabelledTime, Row

ROUNDING_SECONDS = 0.00051  # tables and Matroska files both round times to milliseconds
SLACK = 1e-6


class Labels(NamedTuple):
    label: int
    class_name: str
    labels: list[int]
    segments: list[LabelledTime]
    frame_labels: list[list[int]]


@dataclass(frozen=True)
class Timeline:
    """A clip's labels, by their numbers. A span that ends where it starts is an instant."""

    spans: list[tuple[int, Span]]
    class_names: list[str]
    background: int = -1  # the label of a sample that has no other

    def labels_of(self, row: Row) -> Labels:
        """A window has the labels that cover half of it, or of themselves. A whole clip has all."""
        covered: dict[int, float] = defaultdict(float)  # the share of the row, for each class
        labels, segments = set(), []
        frame_labels: list[set[int]] = [set() for _ in row.frame_indices]
        for label, span in self._within(row):
            first, length = _extent(row, span.in_frames)
            span_end = math.inf if span.end is None else span.end
            start, end = max(span.start, first), max(first, min(span_end, first + length))
            covered[label] += (end - start) / length
            if not row.parent or 2 * (end - start) + SLACK >= min(length, span_end - span.start):
                labels.add(label)
            start_seconds, end_seconds = (
                round(row.start_seconds + (bound - first) / length * row.duration_seconds, 6)
                for bound in (start, end)
            )
            segments.append(LabelledTime(start_seconds, end_seconds, label))
            for place in _keyframes_in(span, row):
                frame_labels[place].add(label)
        if not labels and self.background >= 0:
            labels.add(self.background)
        most = max(sorted(labels), key=lambda label: round(covered[label], 6), default=-1)
        return Labels(
            label=most,
            class_name=self.class_names[most] if labels else "",
            labels=sorted(labels),
            segments=sorted(
                segments, key=lambda segment: (segment.start, segment.end, segment.label)
            ),
            frame_labels=[sorted(found) for found in frame_labels],
        )

    def count_after(self, row: Row) -> int:
        """How many of the spans begin only when this row has ended."""
        return sum(span.start >= sum(_extent(row, span.in_frames)) for _, span in self.spans)

    def _within(self, row: Row) -> list[tuple[int, Span]]:
        """With arrays, since a long recording has thousands of both windows and labels."""
        starts, ends, in_frames = self._bounds
        in_seconds = row.start_seconds, row.end_seconds
        first = np.where(in_frames, row.start_frame, in_seconds[0])
        last = np.where(in_frames, row.start_frame + row.num_frames, in_seconds[1])
        has_begun = starts < last - ROUNDING_SECONDS
        goes_on = np.where(
            starts == ends, ends >= first - ROUNDING_SECONDS, ends > first + ROUNDING_SECONDS
        )
        return [self.spans[number] for number in np.flatnonzero(has_begun & goes_on)]

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array]:
        spans = [span for _, span in self.spans]
        ends = [math.inf if span.end is None else span.end for span in spans]
        in_frames = np.array([span.in_frames for span in spans], bool)
        return np.array([span.start for span in spans], float), np.array(ends, float), in_frames


def _extent(row: Row, in_frames: bool) -> tuple[float, float]:
    """Where it starts, and its length."""
    if in_frames:
        return row.start_frame, row.num_frames
    return row.start_seconds, row.duration_seconds


def _keyframes_in(span: Span, row: Row) -> range:
    """An instant belongs to the frame that shows then."""
    end = math.inf if span.end is None else span.end
    if span.in_frames:
        return range(
            bisect_left(row.frame_indices, span.start), bisect_left(row.frame_indices, end)
        )
    times = row.timestamps
    if span.start == end:
        instant = end + ROUNDING_SECONDS
        return range(bisect_right(times, instant - 1 / row.fps), bisect_right(times, instant))
    return range(*(bisect_left(times, bound - ROUNDING_SECONDS) for bound in (span.start, end)))
