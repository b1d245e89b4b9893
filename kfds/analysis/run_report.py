"""For the report of a run: where its errors lie. It needs no torch."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kfds.common.arrays import centres
from kfds.disk.locations import Place
from kfds.errors import InputError
from kfds.loading.notebook import STRIP_FRAMES, STRIP_HEIGHT, data_url
from kfds.loading.stored import fetch, open_stored
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.record import dataset_of, read_metrics
from kfds.training.results import ClipPrediction, PredictedSegment, Scores
from kfds.training.segments import joined

GROUPS_SHOWN = 50
PER_GROUP = 2  # of the worst clips, since overlapping windows fail together


class GroupErrors(NamedTuple):
    name: str
    wrong: int
    clips: int


class WrongClip(NamedTuple):
    prediction: ClipPrediction
    row: Row
    strip: list[tuple[str, float]]  # each image with its time


class Recording(NamedTuple):
    source: str
    seconds: float
    lanes: list[tuple[str, list[PredictedSegment], list[PredictedSegment]]]  # true, predicted


def run_page(run: Path, data: Place | None, count: int) -> dict[str, Any]:
    """What run.html shows, of the test clips, or else of the validation clips."""
    metrics = read_metrics(run)
    scores = metrics.test or metrics.val
    if scores is None:
        raise InputError(f"{run} has no test or validation clips to report on.")
    manifest, rows = None, dict[str, Row]()
    if place := data or dataset_of(run):
        manifest = open_stored(place)
        scored = {(clip.key, clip.source_sha256) for clip in scores.predictions}
        rows = {row.key: row for row in manifest if (row.key, row.source_sha256) in scored}
        if data and not rows:
            raise InputError(f"--data must be the run's dataset; {data} has none of its clips.")
    shown = [clip for clip in scores.predictions if clip.key in rows]
    names = manifest.header.class_names if manifest else []
    return {
        "name": run.resolve().name,
        "split": "test" if metrics.test else "validation",
        "scores": scores,
        "classes": sorted(scores.per_class.items(), key=lambda item: item[1].f1),
        "mistaken_for": _mistaken_for(scores),
        "groups": _by_group(scores, rows)[:GROUPS_SHOWN],
        "relabelled": sum(_is_relabelled(clip, rows[clip.key], names) for clip in shown),
        "has_dataset": bool(rows),
        "worst": _worst(manifest, shown, rows, count) if manifest else [],
        "recordings": _recordings(manifest, scores, shown, rows, count) if manifest else [],
    }


def _is_relabelled(clip: ClipPrediction, row: Row, names: list[str]) -> bool:
    return bool(clip.labels) and set(clip.labels) != {names[label] for label in row.labels or ()}


def _mistaken_for(scores: Scores) -> dict[str, str]:
    guesses: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in scores.predictions:
        if clip.predicted != clip.truth:
            guesses[clip.truth][clip.predicted] += 1
    return {
        name: ", ".join(f"{guess} ({count:,})" for guess, count in counts.most_common(3))
        for name, counts in guesses.items()
    }


def _by_group(scores: Scores, rows: dict[str, Row]) -> list[GroupErrors]:
    """Those with the most errors first. A run knows a video without a group only by its hash."""
    names = {clip.group: rows[clip.key].group for clip in scores.predictions if clip.key in rows}
    clips = Counter(clip.group for clip in scores.predictions)
    wrong = Counter(clip.group for clip in scores.predictions if clip.predicted != clip.truth)
    found = [GroupErrors(names.get(group, group), wrong[group], clips[group]) for group in clips]
    return sorted(found, key=lambda group: (-group.wrong, group.name))


def _worst(
    manifest: Manifest, clips: list[ClipPrediction], rows: dict[str, Row], count: int
) -> list[WrongClip]:
    """The wrong answers that the run was surest of."""
    worst: list[WrongClip] = []
    for clip in sorted(clips, key=lambda clip: -clip.probability):
        from_its_group = sum(other.prediction.group == clip.group for other in worst)
        if clip.predicted != clip.truth and from_its_group < PER_GROUP and len(worst) < count:
            row = rows[clip.key]
            places = centres(len(row.timestamps), min(len(row.timestamps), STRIP_FRAMES))
            images = (
                data_url(image, STRIP_HEIGHT) for image in fetch(manifest, row, places).decode()
            )
            times = (row.timestamps[place] for place in places)
            worst.append(WrongClip(clip, row, list(zip(images, times, strict=True))))
    return worst


def _recordings(
    manifest: Manifest,
    scores: Scores,
    clips: list[ClipPrediction],
    rows: dict[str, Row],
    count: int,
) -> list[Recording]:
    """Those with the most wrong windows."""
    if not (manifest.header.settings.has_windows and scores.classes):
        return []
    by_source = defaultdict(list)
    for clip in clips:
        by_source[rows[clip.key].source].append(clip)
    worst_first = sorted(by_source.values(), key=lambda w: -sum(c.predicted != c.truth for c in w))
    names = manifest.header.class_names
    return [_recording(windows, rows, scores.classes, names) for windows in worst_first[:count]]


def _recording(
    windows: list[ClipPrediction], rows: dict[str, Row], classes: list[str], names: list[str]
) -> Recording:
    members = [rows[window.key] for window in windows]
    bounds = np.array([(row.start_seconds, row.end_seconds) for row in members])
    predicted = joined(bounds, np.array([window.probabilities for window in windows]), classes)
    labelled = {segment for row in members for segment in row.all_labels()[1]}
    true = sorted(PredictedSegment(s.start, s.end, names[s.label], 1) for s in labelled)
    lanes = [
        (
            name,
            [s for s in true if s.class_name == name],
            [s for s in predicted if s.class_name == name],
        )
        for name in sorted({segment.class_name for segment in (*true, *predicted)})
    ]
    return Recording(members[0].source, float(bounds.max()), lanes)
