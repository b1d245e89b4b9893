"""Clips as sequences of pooled features, in a temporary file and never all in memory."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
import torch

from kfds.common.arrays import Array, parts
from kfds.training.config import Config
from kfds.training.features import Features

T = TypeVar("T")


def pooled(keyframes: Sequence[T], load: Callable[[Sequence[T]], Array], config: Config) -> Array:
    """A clip as float16 [steps, ...]: its keyframes' features, pooled over equal parts."""
    steps = []
    for part in parts(len(keyframes), config.steps):
        # torch widens float16 far faster than NumPy does.
        features = torch.tensor(load(keyframes[part.start : part.stop])).float()
        steps.append(features.amax(0) if config.pooling == "max" else features.mean(0))
    return torch.stack(steps).half().numpy()


def even_batches(numbers: Array, batch_size: int) -> list[Array]:
    """Of nearly equal size."""
    return np.array_split(numbers, max(1, math.ceil(len(numbers) / batch_size)))


class Sequences:
    def __init__(self, features: Features, clips: Iterable[list[bytes]], config: Config) -> None:
        self.file = tempfile.TemporaryFile(dir=features.folder)  # noqa: SIM115  # see __exit__
        self.shape: tuple[int, ...] = ()
        for keys in clips:
            sequence = pooled(keys, features.load, config)
            self.shape = sequence.shape
            self.file.write(sequence.tobytes())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.file.close()

    def batches(
        self, numbers: Array, batch_size: int, device: torch.device, seed: int | None = None
    ) -> Iterator[tuple[Array, torch.Tensor]]:
        """(clip numbers, float32 [B, steps, ...]). Nothing here is random, whatever the seed."""
        for batch in even_batches(numbers, batch_size):
            values = np.empty((len(batch), *self.shape), np.float16)
            for number, value in zip(batch, values, strict=True):
                self.file.seek(int(number) * value.nbytes)
                self.file.readinto(value.data.cast("B"))
            yield batch, torch.from_numpy(values).to(device).float()
