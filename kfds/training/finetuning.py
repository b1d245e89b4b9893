"""--finetune: backbone and head as one network, fed with frames from the shards."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from kfds.common.arrays import Array, centres
from kfds.common.threads import ahead
from kfds.errors import InputError
from kfds.loading.dataset import Dataset
from kfds.loading.stored import Stored, fetch
from kfds.store.manifest import Manifest
from kfds.training.config import Config
from kfds.training.extractor import Extractor
from kfds.training.heads import Head
from kfds.training.sequences import even_batches

BATCHES_AHEAD = 3
STANDARDIZING_BATCHES = 32


def low_precision(device: torch.device) -> torch.dtype | None:
    """bfloat16 where a GPU has it, since float16 needs its loss scaled."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Only CUDA copies in the background: MPS would read the memory after it has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def usual_rate(extractor: Extractor) -> float:
    """A backbone without batch normalization, such as a transformer, needs far smaller steps."""
    normalized = any(isinstance(module, nn.BatchNorm2d) for module in extractor.modules())
    return 1e-3 if normalized else 2e-5


class Network(nn.Module):
    def __init__(self, extractor: Extractor, head: Head) -> None:
        super().__init__()
        self.extractor, self.head = extractor, head

    def features(self, clips: Tensor) -> Tensor:
        """uint8 [B, T, S, S, 3] -> float32 [B, T, ...]."""
        dtype = low_precision(clips.device)
        with torch.autocast(clips.device.type, dtype) if dtype else nullcontext():
            try:
                features: Tensor = self.extractor(clips.flatten(0, 1))
            except ValueError as error:  # batch normalization got a single value per channel
                raise InputError(
                    f"The backbone cannot learn from so little at once ({error}): raise "
                    "--batch-size or --image-size."
                ) from error
        return torch.unflatten(features.float(), 0, clips.shape[:2])

    def forward(self, clips: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(clips))
        return scores

    def standardize_on(self, batches: Iterable[Tensor]) -> None:
        # In training mode, because batch normalization gives other features there.
        self.train()
        with torch.no_grad():
            self.head.standardize_on(map(self.features, islice(batches, STANDARDIZING_BATCHES)))


def centre_frames(stored: Stored, extractor: Extractor, steps: int) -> Tensor:
    return extractor.prepared(stored.only(centres(len(stored.positions), steps)))


class Frames:
    """Clips as `config.steps` keyframes each; drawn and cropped at random for training."""

    def __init__(
        self, manifest: Manifest, rows: Sequence[int], extractor: Extractor, config: Config
    ) -> None:
        """`rows` holds the manifest's row for each clip number."""
        self.dataset = Dataset(manifest.location, frames=config.steps, sampling="random")
        self.rows, self.extractor, self.config = rows, extractor, config

    def batches(
        self, numbers: Array, batch_size: int, device: torch.device, seed: int | None = None
    ) -> Iterator[tuple[Array, Tensor]]:
        def clip(number: int) -> Tensor:
            if seed is None:
                row = self.dataset.manifest[self.rows[number]]
                positions = centres(len(row.frame_indices), self.config.steps)
                return self.extractor.prepared(fetch(self.dataset.manifest, row, positions))
            rng = random.Random(f"{seed} {number}")  # the same whichever thread draws
            frames = self.dataset.draw(self.rows[number], rng)["frames"]
            return self.extractor.augmented(frames, rng, self.config.mirror)

        clips = ahead(clip, np.asarray(numbers).tolist(), BATCHES_AHEAD * batch_size)
        for batch in even_batches(numbers, batch_size):
            yield batch, sent(torch.stack(list(islice(clips, len(batch)))), device)
