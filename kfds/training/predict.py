"""`kfds predict`: a video goes the way that the run's training clips went."""

import io
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import torch

from kfds.arrays import Array
from kfds.errors import InputError
from kfds.loading.stored import Stored
from kfds.locations import Place
from kfds.pipeline.encoding import Encoder
from kfds.pipeline.single import Source
from kfds.selection.fingerprint import comparable
from kfds.selection.registry import METHODS, MethodSpec, make_selector
from kfds.training.features import Features
from kfds.training.run import Run
from kfds.training.sequences import pooled
from kfds.training.train import open_features


@dataclass(frozen=True)
class Prediction:
    probabilities: dict[str, float]
    frame_indices: list[int]
    seconds: float  # decoding, selection and the model; not loading the model


class Classifier:
    """A run's backbone and head, loaded once."""

    def __init__(self, run: Run, features: Features) -> None:
        self.settings, self.features = run.settings(), features
        self.head = run.head(features.device)

    @torch.inference_mode()
    def classify(self, stored: Stored) -> dict[str, float]:
        config = self.settings.config

        def load(numbers: Sequence[int]) -> Array:
            return self.features.extract(stored.only(numbers).decode(config.backbone.image_size))

        sequence = torch.from_numpy(pooled(range(len(stored.positions)), load, config))
        scores = self.head(sequence[None].to(self.features.device).float())[0]
        return dict(zip(self.settings.classes, scores.softmax(0).tolist(), strict=True))


class Predictor(Classifier):
    def __init__(
        self, run_folder: Place, *, method: MethodSpec | None = None, device: str | None = None
    ) -> None:
        run = Run(run_folder)
        super().__init__(run, open_features(run.settings().config, run.backbone_file(), device))
        built = self.settings.dataset
        # A run may come from a stranger, so the function that it names is never imported unasked.
        if built.method not in METHODS and method is None:
            raise InputError(
                f"A user's function chose this run's keyframes: pass --method {built.method}."
            )
        if built.method in METHODS and method not in (None, built.method):
            raise InputError(f"--method must be the run's own, {built.method}, not {method!r}.")
        budget: dict[str, Any] = built.budget
        self.selector = make_selector(method or built.method, built.params, built.seed, **budget)
        if self.settings.fitted_threshold is not None:
            self.selector = self.selector.at_threshold(self.settings.fitted_threshold)
        if comparable(built.method_digest):
            same = self.selector.method.digest() == built.method_digest
        else:
            same = self.selector.name.rpartition(":")[2] == built.method.rpartition(":")[2]
        if not same:
            raise InputError(
                f"{self.selector.name} is not the function that the run was built with."
            )
        # Random picks depend on the clip's key, so a video that the run knows gets its own.
        scored = (run.metrics() or {}).items()
        self.keys = {example.source_sha256: example.key for example in run.trained_on()} | {
            prediction["source_sha256"]: prediction["key"]
            for split, scores in scored
            if split in ("val", "test") and scores
            for prediction in scores["predictions"]
        }
        _ = self.features.extractor  # loaded now, so that it is not timed with the first video

    def __call__(self, video: Place) -> Prediction:
        started, built = time.perf_counter(), self.settings.dataset
        source = Source(os.fspath(video), built.decoder, built.keep_damaged)
        cut = source.cut(self.selector, key=self.keys.get(source.sha256()))
        # Through the same compression, so that the backbone sees what it saw in training.
        member = io.BytesIO()
        encoder = Encoder(cut.row(), built, member, None)
        for painter, frame in source.frames(cut.frame_indices, built.size, built.format == "mp4"):
            encoder.add(painter, frame)
        if encoder.problem:
            raise InputError(f"{video}: {encoder.problem}.")
        blobs = [member.getvalue()] if built.format == "mp4" else msgpack.unpackb(member.getvalue())
        probabilities = self.classify(Stored(encoder.row, range(len(cut.frame_indices)), blobs))
        return Prediction(probabilities, cut.frame_indices, time.perf_counter() - started)
