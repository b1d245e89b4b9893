"""`kfds predict`: a video goes the way that the run's training clips went."""

import time

import numpy as np

from kfds.errors import InputError, VideoError
from kfds.loading.stored import Stored
from kfds.options.training import PredictOptions
from kfds.pipeline.recorded import recorded_selector
from kfds.pipeline.source import Source
from kfds.pipeline.windows import WindowCutter
from kfds.pipeline.worker.encoding import SampleEncoder, sizing_of
from kfds.store.formats import format_named
from kfds.store.formats.base import Parts
from kfds.training.classifier import Classifier
from kfds.training.results import Prediction, Window
from kfds.training.run import RunFolder
from kfds.training.segments import joined
from kfds.training.train import open_features


class Predictor(Classifier):
    def __init__(self, options: PredictOptions) -> None:
        run, self.options = RunFolder(options.run), options
        features = open_features(run.settings().config, run.backbone_file(), options.device)
        super().__init__(run, features)
        self.selector = recorded_selector(self.settings.dataset, self.settings, options.method)
        if self.selector.reads_queries:
            raise InputError("The run's clips were each chosen by a text, which a video lacks.")
        built = self.settings.dataset
        given = {name: getattr(options, name) for name in ("source_fps", "crop")}
        self.built = built.for_new_video(**{name: v for name, v in given.items() if v})
        self.cutter = None
        if built.predicts_over_time:
            self.cutter = WindowCutter(self.built, self.selector, options.device)
        else:
            self.selector.method.setup_on(options.device)
        # Random picks depend on the clip's key, so a video that the run knows keeps its key.
        metrics = run.metrics()
        scored = [scores for scores in (metrics.val, metrics.test) if scores] if metrics else []
        self.keys = {example.source_sha256: example.key for example in run.trained_on()}
        self.keys |= {p.source_sha256: p.key for scores in scored for p in scores.predictions}
        if not self.config.finetune:
            _ = features.extractor  # loaded now, so that it is not timed with the first video

    def predict(self, video: str) -> Prediction:
        try:
            return self._over_time(video, self.cutter) if self.cutter else self._predict(video)
        except VideoError as error:
            return Prediction(video, {}, [], 0, str(error))

    def _predict(self, video: str) -> Prediction:
        started, built = time.perf_counter(), self.built
        source = Source(video, built, sizing_of(built))
        sha256 = source.sha256(built.sampled_hashes)
        key, part = self.keys.get(sha256), self.settings.part_of(sha256)
        found = source.select(self.selector, key=key, part=part, hold=True)
        # Through the same compression, so that the backbone sees what it saw in training.
        member: list[bytes] = []
        encoder = SampleEncoder(row := found.rows[0], built, member.append, None)
        for converter, frame in source.keyframes(found):
            encoder.add(converter, frame)
        if encoder.problem:
            raise VideoError(f"{video}: {encoder.problem}.")
        row.size = sum(map(len, member))
        positions = range(len(row.frame_indices))
        chances = self.classify(
            Stored(encoder.format, row, positions, Parts.whole(b"".join(member)))
        )
        return Prediction(
            video, self._top(chances), row.frame_indices, time.perf_counter() - started
        )

    def _over_time(self, video: str, cutter: WindowCutter) -> Prediction:
        started, built, classes = time.perf_counter(), self.built, self.settings.classes
        part = 0
        if self.settings.parts:
            source = Source(video, built, sizing_of(built))
            part = self.settings.part_of(source.sha256(built.sampled_hashes))
        format = format_named(built.format)
        problems: list[str] = []
        windows = (
            Stored(format, row, range(len(row.frame_indices)), Parts.whole(member))
            for row, member in cutter.windows(video, part, problems)
        )
        bounds, by_window, indices = [], [], set()
        for row, found in self.classify_windows(windows):
            bounds.append((row.start_seconds, round(row.end_seconds, 6)))
            by_window.append(found)
            indices.update(row.frame_indices)
        chances = np.array(by_window)
        each_window = (
            Window(start, end, dict(zip(classes, row.tolist(), strict=True)))
            for (start, end), row in zip(bounds, chances, strict=True)
        )
        return Prediction(
            video,
            self._top(dict(zip(classes, chances.max(axis=0).tolist(), strict=True))),
            sorted(indices),
            time.perf_counter() - started,
            error=" ".join(problems) or None,
            segments=joined(np.array(bounds), chances, classes),
            windows=list(each_window) if self.options.windows else None,
        )

    def _top(self, chances: dict[str, float]) -> dict[str, float]:
        return dict(sorted(chances.items(), key=lambda item: -item[1])[: self.options.top])
