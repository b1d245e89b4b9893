"""`kfds report`: one self-contained page that shows what a dataset kept."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kfds.analysis.curves import trace
from kfds.analysis.edits import Interval, shots_around, skipped_lanes, with_crop_drawn
from kfds.analysis.run_report import run_page
from kfds.analysis.siblings import crossing_pairs, joined_groups
from kfds.common.arrays import Array, Pixels, centres
from kfds.common.text import size_text
from kfds.disk import locations
from kfds.errors import InputError
from kfds.loading.notebook import STRIP_FRAMES, STRIP_HEIGHT, data_url
from kfds.loading.stored import fetch
from kfds.options.base import takes
from kfds.options.datasets import ReportOptions
from kfds.pipeline.source import Source
from kfds.pipeline.worker.keyframes import Sizing
from kfds.sources.fetching.gather import Access
from kfds.sources.finding.locate import locate
from kfds.splits.subsets import in_turns
from kfds.store.header import REPORT, SPLITS
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.record import is_run

MAX_POINTS = 1000  # of a curve, and marks on a timeline
MAX_TABLE_ROWS = 1000


@dataclass(frozen=True)
class Shown:
    """One clip on the page. Positions along its timeline run from 0 to 1000."""

    row: Row
    marks: list[float]
    strip: list[tuple[str, float, float]]  # image, seconds, position
    skipped: dict[str, list[Interval]]  # in frames, by reason
    shots: list[Interval]  # in seconds: those of the clip that it was cut from
    score_name: str = ""
    curve: str = ""
    dots: tuple[tuple[float, float], ...] = ()
    matrix: str = ""
    uncropped: str = ""


@takes(ReportOptions)
def report(options: ReportOptions) -> Path:
    """Write one HTML page of what a dataset kept, or of a run's errors, and return its path."""
    folder = locations.resolve(options.dataset)
    if is_run(folder):
        template, values = "run.html", run_page(Path(folder), options.data, options.clips)
    else:
        manifest = Manifest(folder)
        template, values, folder = "report.html", _dataset_page(manifest, options), manifest.folder
    environment = Environment(
        loader=PackageLoader("kfds.analysis", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(values)
    beside = Path("." if locations.is_remote(folder) else folder)
    path = locations.local_path("--out", options.out or beside / REPORT)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return path


def _dataset_page(manifest: Manifest, options: ReportOptions) -> dict[str, Any]:
    header, root, rows = manifest.header, options.root, _sample(manifest, options.clips)
    videos = {} if root is None else _videos(manifest, rows, locations.resolve(root))
    return {
        "name": manifest.folder.rpartition("/")[2],
        "header": header,
        "splits": [
            split for split in SPLITS if any(split in fold for fold in header.totals.splits)
        ],
        "classes": _class_table(manifest),
        "clips": [_shown(manifest, row, videos.get(row.source)) for row in rows],
        "joined": joined_groups(manifest),
        "crossing": crossing_pairs(manifest),
        "most": MAX_TABLE_ROWS,
        "size_text": size_text,
    }


def _sample(manifest: Manifest, count: int) -> list[Row]:
    keys, labels = manifest.column("key"), manifest.column("label")
    return [manifest[number] for number in in_turns(keys, labels, seed=0)[:count]]


def _videos(manifest: Manifest, rows: list[Row], root: str) -> dict[str, Source]:
    hashes = {row.source: row.source_sha256 for row in rows}
    located = locate(manifest.header.origin.recipe, hashes, Access(root))
    if lacking := located.different + located.absent:
        raise InputError(f"--root must hold the dataset's own videos; {lacking[0]} is not there.")
    decoding = dataclasses.replace(
        manifest.header.settings, keep_damaged=True, scan_fps=None, snap=False, skip=None
    )
    return {
        name: Source(path, decoding, Sizing(STRIP_HEIGHT)) for name, path in located.found.items()
    }


def _class_table(manifest: Manifest) -> list[tuple[str, Counter[str]]]:
    totals: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    names = [*manifest.header.class_names, ""]  # the last is for the label -1
    for row in manifest:
        for label in row.labels or [row.label]:
            totals[label, names[label]].update(
                {
                    row.splits[0]: 1,
                    "clips": 1,
                    "frames": row.num_frames,
                    "keyframes": len(row.frame_indices),
                    "bytes": row.size or 0,
                }
            )
    return [(name, counts) for (_, name), counts in sorted(totals.items())]


def _shown(manifest: Manifest, row: Row, video: Source | None) -> Shown:
    def along(seconds: Array | list[float]) -> Array:
        share = (np.asarray(seconds) - row.start_seconds) / max(row.duration_seconds, 1e-9)
        return np.asarray(np.round(1000 * share, 1))

    marks, count = along(row.timestamps), len(row.timestamps)
    positions = centres(count, min(count, STRIP_FRAMES))
    images: Iterable[Pixels] = ()
    if row.shard:
        images = fetch(manifest, row, positions).decode()
    elif video:
        frames = video.frames(
            [row.frame_indices[p] for p in positions],
            [row.timestamps[p] for p in positions],
            row.region,
        )
        images = (converter.rgb(frame) for converter, frame in frames)
    strip = [
        (data_url(image, STRIP_HEIGHT), row.timestamps[position], marks[position])
        for image, position in zip(images, positions, strict=False)
    ]
    marked = centres(count, min(count, MAX_POINTS))
    shown = Shown(
        row, marks[marked].tolist(), strip, skipped_lanes(row), shots_around(manifest, row)
    )
    if video is None:
        return shown
    decoding = dataclasses.replace(video.decoding, crop=row.region)
    curves = trace(dataclasses.replace(video, decoding=decoding), row, manifest.header.settings)
    scores = np.nan_to_num(curves.scores)
    xs, ys = along(curves.timestamps), np.round(95 - 90 * scores / (scores.max() or 1), 1)
    drawn = centres(len(xs), min(len(xs), MAX_POINTS))
    kept = np.array(row.frame_indices)[marked] - row.start_frame
    shades = np.round(255 * curves.distances / (curves.distances.max() or 1)).astype(np.uint8)
    heat = cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return dataclasses.replace(
        shown,
        score_name=curves.name,
        curve=" ".join(f"{xs[n]},{ys[n]}" for n in drawn if not np.isnan(curves.scores[n])),
        dots=tuple(zip(xs[kept], ys[kept], strict=True)),
        matrix=data_url(heat, 2 * STRIP_HEIGHT),
        uncropped=with_crop_drawn(video, row),
    )
