"""`kfds compare`: build, train and score a grid. Every step is kept, so a rerun continues."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from kfds.analysis.comparison import Comparison
from kfds.analysis.grid import ALL, Cell, make_grid
from kfds.analysis.quality import Quality, summary_quality
from kfds.analysis.results import CellResult, write_results
from kfds.clips.keys import stable_uniform
from kfds.disk import locations
from kfds.disk.folders import check_ours
from kfds.errors import HasSplits, InputError, Occupied, check_choice
from kfds.loading.stored import fetch, open_stored
from kfds.options.building import (
    ClipOptions,
    DecodingOptions,
    SourceOptions,
    StorageOptions,
    TableOptions,
    WorkerOptions,
)
from kfds.options.training import CompareOptions
from kfds.pipeline.build import build
from kfds.sources.recipe import load_recipe
from kfds.store.formats import format_named
from kfds.store.manifest import Manifest
from kfds.training.classifier import Classifier
from kfds.training.config import Config, for_dataset, make_config
from kfds.training.features import Features
from kfds.training.results import ClipCounts, Scores
from kfds.training.run import TIMING, RunFolder
from kfds.training.train import open_features, train_run

BUILD_GROUPS = (
    SourceOptions,
    TableOptions,
    ClipOptions,
    StorageOptions,
    DecodingOptions,
    WorkerOptions,
)
DEFAULT_FOLDS = 5  # for data without splits
TIMED_CLIPS = 5
MARKER = ".kfds-comparison"

T = TypeVar("T")
logger = logging.getLogger(__name__)


def compare_methods(options: CompareOptions) -> Comparison:
    if not format_named(options.format).holds_frames:
        raise InputError("--format must store the frames: a comparison trains on them.")
    building = {name: v for group in BUILD_GROUPS for name, v in options.given(group).items()}
    building["format"] = options.format
    cells = make_grid(options.methods, options.ratios, options.frames, options.params or {})
    config = make_config(options)
    seeds = dict.fromkeys(options.seeds or [0])
    out = options.out or f"{load_recipe(options.recipe).stem}-compare"
    folder = locations.local_path("--out", out)
    check_ours("--out", folder, lambda names: MARKER in names)
    features = open_features(config, options.weights, options.device)
    study = Study(options.recipe, folder, building, features, options.overwrite, options.progress)
    first = study.begin(cells[0])
    config = for_dataset(config, first.header)
    study.features = open_features(config, options.weights, options.device)
    folds = _folds(first, options.folds)
    by_fold = {cells[0]: dict.fromkeys(folds, first)}
    by_fold |= {cell: study.build_for_folds(cell, folds, first.header.folds) for cell in cells[1:]}
    built = [manifest for of_cell in by_fold.values() for manifest in of_cell.values()]
    common = set.intersection(*(set(manifest.column("key")) for manifest in built))
    manifests = {cell: by_fold[cell][folds[0]] for cell in cells}
    qualities: dict[Cell, list[Quality]] = {cell: [] for cell in cells}
    # Coverage needs features of every frame, so it is measured on a sample of the clips.
    if limit := min(options.quality_clips, options.limit or options.quality_clips):
        qualities = study.qualities(
            manifests.get(ALL) or study.build(ALL, limit), manifests, common
        )
    grid = [
        msgspec.structs.replace(config, fold=fold, seed=seed)
        for fold, seed in product(folds, seeds)
    ]
    results = [study.result(cell, by_fold[cell], grid, common, qualities[cell]) for cell in cells]
    return write_results(folder, results)


def _folds(manifest: Manifest, asked: Sequence[int]) -> list[int]:
    counts = manifest.header.totals.splits
    usable = [fold for fold, clips in enumerate(counts, 1) if {"train", "test"} <= clips.keys()]
    if not usable:
        raise InputError("A comparison needs training and test clips, and these splits lack one.")
    for fold in asked:
        check_choice("Each of --folds", fold, usable)
    return list(dict.fromkeys(asked)) or usable


@dataclass
class Study:
    recipe: object
    folder: Path
    building: dict[str, Any]
    features: Features
    overwrite: bool
    progress: bool

    def begin(self, cell: Cell) -> Manifest:
        """Mark the folder as ours and build the first cell; a wrong call leaves nothing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / MARKER).touch()
        try:
            if not self.makes_split:
                with suppress(HasSplits):
                    manifest = self.build(cell, kfold=DEFAULT_FOLDS)
                    self.building["kfold"] = DEFAULT_FOLDS
                    return manifest
            return self.build(cell)
        except InputError:
            if [path.name for path in self.folder.iterdir()] == [MARKER]:
                (self.folder / MARKER).unlink()
                with suppress(OSError):  # it may be the current folder
                    self.folder.rmdir()
            raise

    def build(self, cell: Cell, limit: int | None = None, **more: Any) -> Manifest:
        name = cell.name
        options = self.building | cell.build_options() | more
        if "fold" in more:
            name += f"-fold{more['fold']}"
        if limit:
            name += f"-{limit}-clips"
            options |= {"limit": limit, "ignore_looks": self.makes_split, "looks": None}
        logger.info("building %s", name)
        out = self.folder / "datasets" / name
        built = self._step(partial(build, self.recipe, out=out, **options))
        if built.failures:
            logger.warning("%d clips failed, and are left out of every cell", len(built.failures))
        return open_stored(built.path)

    def build_for_folds(self, cell: Cell, folds: list[int], total: int) -> dict[int, Manifest]:
        if cell.learns_labels and total > 1:
            return {fold: self.build(cell, fold=fold) for fold in folds}
        return dict.fromkeys(folds, self.build(cell))

    @property
    def makes_split(self) -> bool:
        return bool(self.building.keys() & {"holdout", "kfold"})

    def qualities(
        self, whole: Manifest, manifests: dict[Cell, Manifest], common: set[str]
    ) -> dict[Cell, list[Quality]]:
        logger.info("features of every frame, for coverage")
        numbers = [number for number, key in enumerate(whole.column("key")) if key in common]
        places = {cell: _places(manifest) for cell, manifest in manifests.items()}
        found: dict[Cell, list[Quality]] = {cell: [] for cell in manifests}
        for row, keys in self.features.of_rows(whole, numbers, self.progress):
            # A frame at a time, because local features are large until they are averaged.
            maps = (self.features.load([key])[0].astype(np.float32) for key in keys)
            vectors = np.stack([one.reshape(len(one), -1).mean(axis=1) for one in maps])
            for cell, manifest in manifests.items():
                kept = manifest[places[cell][row.key]].frame_indices
                among_all = np.searchsorted(row.frame_indices, kept).clip(max=len(vectors) - 1)
                found[cell].append(summary_quality(vectors, among_all.tolist()))
        return found

    def result(
        self,
        cell: Cell,
        by_fold: dict[int, Manifest],
        grid: Iterable[Config],
        common: set[str],
        qualities: list[Quality],
    ) -> CellResult:
        tests: list[Scores] = []
        counts: dict[int, ClipCounts] = {}
        for config in grid:
            logger.info("training %s, fold %d, seed %d", cell.name, config.fold, config.seed)
            run = RunFolder(
                self.folder / "runs" / cell.name / f"fold{config.fold}-seed{config.seed}"
            )
            manifest = by_fold[config.fold]
            # After a cell's first run its features are cached, unless each fold has its own build.
            shown = self.progress and (not tests or cell.learns_labels)
            metrics = self._step(
                partial(
                    train_run, run, manifest, config, self.features, keys=common, progress=shown
                )
            )
            if metrics.test is None:
                raise InputError(f"Fold {config.fold} has no labelled test clips: see --folds.")
            tests.append(metrics.test)
            counts.setdefault(config.fold, metrics.clips)
        sizes = [(len(row.frame_indices), row.size or 0) for row in manifest if row.key in common]
        keyframes, stored_bytes = np.mean(sizes, axis=0).tolist()
        seconds = self._inference_seconds(run, manifest, common)
        return CellResult(
            cell, [*counts.values()], tests, qualities, keyframes, stored_bytes, seconds
        )

    def _inference_seconds(self, run: RunFolder, manifest: Manifest, common: set[str]) -> float:
        """From stored frames to class scores, without the cache: the mean over a few clips."""
        kept = run.folder / TIMING
        if not kept.exists():
            classifier = Classifier(run, self.features)
            places = _places(manifest)
            keys = sorted(common, key=lambda key: stable_uniform(0, key))[:TIMED_CLIPS]
            clips = [fetch(manifest, manifest[places[key]]) for key in keys]
            classifier.classify(clips[0].only([0]))  # loads the backbone
            started = time.perf_counter()
            for clip in clips:
                classifier.classify(clip)
            run.write_json(kept.name, {"seconds": (time.perf_counter() - started) / len(clips)})
        return float(json.loads(kept.read_text())["seconds"])

    def _step(self, step: Callable[..., T]) -> T:
        """--overwrite replaces only what was made with other settings."""
        try:
            return step()
        except Occupied:
            if not self.overwrite:
                raise
            return step(overwrite=True)


def _places(manifest: Manifest) -> dict[str, int]:
    return {key: number for number, key in enumerate(manifest.column("key"))}
