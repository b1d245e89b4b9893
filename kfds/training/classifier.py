"""A finished run's network, loaded once, whether its backbone was frozen or not."""

from collections.abc import Sequence

import numpy as np
import torch

from kfds.common.arrays import Array
from kfds.loading.stored import Stored
from kfds.store.manifest import Manifest
from kfds.training.extractor import Extractor
from kfds.training.features import Features
from kfds.training.finetuning import Frames, Network, centre_frames
from kfds.training.loop import scores_of
from kfds.training.run import RunFolder
from kfds.training.sequences import Sequences, pooled


class Classifier:
    def __init__(self, run: RunFolder, features: Features) -> None:
        self.settings = run.settings()
        self.features = features
        self.config = self.settings.config
        device = features.device
        extractor = None
        if self.config.finetune:
            extractor = Extractor(self.config.backbone, None, device, pretrained=False)
        self.model = run.model(device, extractor)

    def probabilities(self, manifest: Manifest, rows: Sequence[int], progress: bool) -> Array:
        """[len(rows), classes]."""
        numbers = np.arange(len(rows))
        config = self.config
        if isinstance(self.model, Network):
            frames = Frames(manifest, rows, self.model.extractor, config)
            return scores_of(self.model, frames, numbers, config.batch_size).softmax(1).numpy()
        clips = (keys for _, keys in self.features.of_rows(manifest, rows, progress))
        with Sequences(self.features, clips, config) as sequences:
            return scores_of(self.model, sequences, numbers, config.batch_size).softmax(1).numpy()

    @torch.inference_mode()
    def classify(self, stored: Stored) -> dict[str, float]:
        """Each class's probability, computed without the feature cache."""
        if isinstance(self.model, Network):
            clip = centre_frames(stored, self.model.extractor, self.config.steps)
        else:
            places = range(len(stored.positions))
            sequence = pooled(
                places, lambda part: self.features.extract(stored.only(part)), self.config
            )
            clip = torch.from_numpy(sequence).float()
        scores = self.model(clip[None].to(self.features.device))[0]
        return dict(zip(self.settings.classes, scores.softmax(0).tolist(), strict=True))
