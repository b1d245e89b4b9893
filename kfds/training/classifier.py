"""A finished run's network, loaded once, whether its backbone was frozen or not."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from kfds.common.arrays import Array, in_parts
from kfds.loading.stored import Stored
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.extractor import Extractor
from kfds.training.features import Features
from kfds.training.finetuning import Frames, Network, centre_frames
from kfds.training.loop import probabilities_of, scores_of
from kfds.training.run import RunFolder
from kfds.training.sequences import Sequences, pooled

WINDOWS_AT_ONCE = 16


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

    def classify_windows(self, windows: Iterable[Stored]) -> Iterator[tuple[Row, Array]]:
        """Each of a recording's windows, in order, with its probabilities."""
        for batch in in_parts(self._window_inputs(windows), self.config.batch_size):
            rows, inputs = zip(*batch, strict=True)
            with torch.inference_mode():
                scores = self.model(torch.stack(inputs).to(self.features.device))
            yield from zip(rows, probabilities_of(scores, self.config), strict=True)

    def _window_inputs(self, windows: Iterable[Stored]) -> Iterator[tuple[Row, Tensor]]:
        """A frame that overlapping windows share goes through a frozen backbone once."""
        if isinstance(self.model, Network):
            for window in windows:
                yield window.row, centre_frames(window, self.model.extractor, self.config.steps)
            return
        extractor = self.features.extractor
        known: dict[int, Array] = {}  # by the frame's number
        for batch in in_parts(windows, WINDOWS_AT_ONCE):
            known = {n: found for n, found in known.items() if n >= batch[0].row.start_frame}
            new: dict[int, Tensor] = {}
            for window in batch:
                numbers = window.row.frame_indices
                if places := [p for p, n in enumerate(numbers) if n not in known and n not in new]:
                    frames = extractor.prepared(window.only(places))
                    new |= zip((numbers[place] for place in places), frames, strict=True)
            for part in in_parts(new, self.features.batch_size):
                features = extractor.frozen(torch.stack([new[number] for number in part]))
                known |= zip(part, features, strict=True)
            for window in batch:
                keyframes = [known[number] for number in window.row.frame_indices]
                yield window.row, torch.from_numpy(pooled(keyframes, np.array, self.config)).float()
