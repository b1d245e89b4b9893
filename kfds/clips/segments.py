"""Clips with several labels, or with labels in time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from kfds.clips.clip import WHOLE, Clip, Segment

BACKGROUND = "background"


def segments_of(clip: Clip) -> tuple[Segment, ...]:
    """A clip with one label has it throughout."""
    annotation = clip.annotation
    if annotation.segments is not None:
        return annotation.segments
    return (Segment(annotation.class_name, WHOLE),) if annotation.class_name else ()


def with_segments(clip: Clip, segments: Iterable[Segment]) -> Clip:
    """Its `class_name` becomes the class that covers most, or none."""
    distinct = tuple(dict.fromkeys(segments))
    lengths: dict[str, float] = defaultdict(float)
    for segment in distinct:
        span = segment.span
        lengths[segment.class_name] += math.inf if span.end is None else span.end - span.start
    return clip.annotated(
        segments=distinct, class_name=max(lengths, key=lengths.__getitem__, default="")
    )


def with_classes(clip: Clip, names: Mapping[str, str]) -> Clip:
    """Under other names. A class that `names` maps to nothing is left out."""
    annotation = clip.annotation
    if annotation.segments is None:
        return clip.annotated(class_name=names.get(annotation.class_name, annotation.class_name))
    renamed = (Segment(names.get(s.class_name, s.class_name), s.span) for s in annotation.segments)
    return with_segments(clip, (segment for segment in renamed if segment.class_name))


def count_overlapping(clips: Iterable[Clip]) -> int:
    """How many clips share frames with a clip of other classes."""
    by_source = defaultdict(list)
    for clip in clips:
        footage = clip.footage
        by_source[footage.source, footage.variant, footage.span.in_frames].append(clip)
    overlapping = set()
    for same_source in (found for found in by_source.values() if len(found) > 1):
        running: list[Clip] = []
        for clip in sorted(same_source, key=lambda clip: clip.footage.span.start):
            start, classes = clip.footage.span.start, clip.annotation.class_names
            running = [other for other in running if (other.footage.span.end or math.inf) > start]
            for other in running:
                if classes and other.annotation.class_names not in ((), classes):
                    overlapping |= {clip.key, other.key}
            running.append(clip)
    return len(overlapping)
