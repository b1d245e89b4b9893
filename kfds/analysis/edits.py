"""For the report: a clip's shots, skipped frames and crop."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import cv2
import pyarrow.compute as pc

from kfds.loading.notebook import STRIP_HEIGHT, data_url
from kfds.pipeline.source import Source
from kfds.pipeline.worker.keyframes import Sizing
from kfds.store.manifest import Manifest
from kfds.store.row import Row

ORANGE = (217, 72, 15)


class Interval(NamedTuple):
    start: float
    end: float


def skipped_lanes(row: Row) -> dict[str, list[Interval]]:
    lanes = defaultdict(list)
    for run in row.skipped or ():
        lanes[run.reason].append(Interval(run.start_frame, run.start_frame + run.num_frames))
    return lanes


def shots_around(manifest: Manifest, row: Row) -> list[Interval]:
    if row.shot is None:
        return []
    pieces = manifest.table.filter(pc.field("parent") == row.parent)
    columns = (pieces[name].to_pylist() for name in ("shot", "start_seconds", "duration_seconds"))
    bounds: dict[int, list[float]] = defaultdict(list)
    for shot, start, seconds in zip(*columns, strict=True):
        bounds[shot] += start, start + seconds
    return sorted(Interval(min(times), max(times)) for times in bounds.values())


def with_crop_drawn(video: Source, row: Row) -> str:
    """Its first keyframe, whole; empty if it has no crop."""
    if row.region is None:
        return ""
    whole = replace(video, sizing=Sizing())
    ((converter, frame),) = whole.frames(row.frame_indices[:1], row.timestamps[:1], None)
    picture = converter.rgb(frame).copy()
    cv2.rectangle(picture, row.region, ORANGE, max(2, converter.height // 40))
    return data_url(picture, STRIP_HEIGHT)
