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
from kfds.training.loop import probabilities_of, scores_of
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
            return probabilities_of(
                scores_of(self.model, frames, numbers, config.batch_size), config
            )
        clips = (keys for _, keys in self.features.of_rows(manifest, rows, progress))
        with Sequences(self.features, clips, config) as sequences:
            return probabilities_of(
                scores_of(self.model, sequences, numbers, config.batch_size), config
            )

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
        return dict(
            zip(self.settings.classes, probabilities_of(scores, self.config).tolist(), strict=True)
        )

    @torch.inference_mode()
    def classify_short(self, clips: Sequence[Stored]) -> Array:
        """[len(clips), classes]. Their frames go through the backbone together, which is faster."""
        config = self.config
        if isinstance(self.model, Network):
            batch = torch.stack(
                [centre_frames(c, self.model.extractor, config.steps) for c in clips]
            )
        else:
            extractor = self.features.extractor
            frames = [extractor.prepared(clip) for clip in clips]
            parts = torch.cat(frames).split(self.features.batch_size)
            features = np.concatenate([extractor.frozen(part) for part in parts])
            by_clip = np.split(features, np.cumsum([len(clip) for clip in frames[:-1]], dtype=int))
            sequences = [pooled(list(clip), np.array, config) for clip in by_clip]
            batch = torch.from_numpy(np.stack(sequences)).float()
        return probabilities_of(self.model(batch.to(self.features.device)), config)
