"""`kfds predict`: a video goes the way that the run's training clips went."""

import time
from dataclasses import replace
from typing import Any

from kfds.errors import InputError, VideoError
from kfds.loading.stored import Stored
from kfds.options.training import PredictOptions
from kfds.pipeline.source import Source
from kfds.pipeline.worker.encoding import SampleEncoder
from kfds.selection.fingerprint import comparable
from kfds.selection.registry import METHODS
from kfds.selection.selector import Selector, make_selector
from kfds.store.formats import format_named
from kfds.store.formats.base import Parts
from kfds.training.classifier import Classifier
from kfds.training.results import Prediction
from kfds.training.run import RunFolder, RunSettings
from kfds.training.train import open_features


class Predictor(Classifier):
    def __init__(self, options: PredictOptions) -> None:
        run, self.options = RunFolder(options.run), options
        features = open_features(run.settings().config, run.backbone_file(), options.device)
        super().__init__(run, features)
        self.selector = _runs_own_selector(self.settings, options.method)
        # Random picks depend on the clip's key, so a video that the run knows gets its own.
        metrics = run.metrics()
        scored = [scores for scores in (metrics.val, metrics.test) if scores] if metrics else []
        self.keys = {example.source_sha256: example.key for example in run.trained_on()}
        self.keys |= {own.source_sha256: own.key for one in scored for own in one.predictions}
        if not self.config.finetune:
            _ = features.extractor  # loaded now, so that it is not timed with the first video

    def predict(self, video: str) -> Prediction:
        try:
            return self._predict(video)
        except VideoError as error:
            return Prediction(video, {}, [], 0, str(error))

    def _predict(self, video: str) -> Prediction:
        started, built = time.perf_counter(), self.settings.dataset
        built = replace(built, source_fps=self.options.source_fps or built.source_fps)
        source = Source(video, built, built.max_side, format_named(built.format).even_sides)
        found = source.select(self.selector, key=self.keys.get(source.sha256()), hold=True)
        # Through the same compression, so that the backbone sees what it saw in training.
        member: list[bytes] = []
        encoder = SampleEncoder(row := found.row, built, member.append, None)
        for converter, frame in source.keyframes(found):
            encoder.add(converter, frame)
        if encoder.problem:
            raise VideoError(f"{video}: {encoder.problem}.")
        row.size = sum(map(len, member))
        positions = range(len(row.frame_indices))
        chances = self.classify(
            Stored(encoder.format, row, positions, Parts.whole(b"".join(member)))
        )
        ranked = sorted(chances.items(), key=lambda item: -item[1])[: self.options.top]
        return Prediction(video, dict(ranked), row.frame_indices, time.perf_counter() - started)


def _runs_own_selector(settings: RunSettings, method: Any) -> Selector:
    built = settings.dataset
    # A run may come from a stranger, so the function that it names is never imported unasked.
    if built.method not in METHODS and method is None:
        raise InputError(
            f"A user's method chose this run's keyframes: pass --method {built.method}."
        )
    if built.method in METHODS and method not in (None, built.method):
        raise InputError(f"--method must be the run's own, {built.method}, not {method!r}.")
    selector = make_selector(method or built.method, built.params, built.seed, **built.budget)
    if comparable(built.method_digest):
        same = selector.digest == built.method_digest
    else:
        same = selector.name.rpartition(":")[2] == built.method.rpartition(":")[2]
    if not same:
        raise InputError(f"{selector.name} is not the method that the run was built with.")
    selector.method.setup()
    return replace(selector, fitted=settings.fitted)
