"""The samples that both loaders give, and batches of them."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kfds.arrays import centres, parts
from kfds.errors import InputError, check_choice, check_whole
from kfds.loading.notebook import filmstrip
from kfds.loading.stored import Stored
from kfds.store.row import Row

Transform = Callable[[Any], Any]


class Sample(dict[str, Any]):
    """A plain dict, which a notebook shows as a filmstrip."""

    def _repr_html_(self) -> str | None:
        return filmstrip(self)


@dataclass(frozen=True)
class Sampler:
    """Which of a clip's keyframes make a sample, and in what shape."""

    frames: int | None
    size: int | None
    sampling: str
    transform: Transform | None

    def __post_init__(self) -> None:
        for name, value in (("frames", self.frames), ("size", self.size)):
            if value is not None:
                check_whole(name, value)
        check_choice("sampling", self.sampling, ("center", "random"))

    def positions(self, row: Row) -> Sequence[int]:
        count = len(row.frame_indices)
        if self.frames is None:
            return range(count)
        if self.sampling == "center":
            return centres(count, self.frames)
        # The `random` module, because torch's DataLoader seeds it anew in each worker and epoch.
        return [random.choice(part) for part in parts(count, self.frames)]

    def sample(self, stored: Stored) -> Sample:
        row, frames = stored.row, stored.decode(self.size)
        return Sample(
            frames=self.transform(frames) if self.transform else frames,
            label=row.label,
            class_name=row.class_name,
            key=row.key,
            source=row.source,
            group=row.group,
            frame_indices=np.array(row.frame_indices)[stored.positions],
            timestamps=np.array(row.timestamps)[stored.positions],
            metadata=row.parsed_metadata(),
        )


def collate(samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Stack samples, padding in time, and add "lengths".

    "frames" is [B, T, ...], padded with 0; "frame_indices" and "timestamps" are [B, T], padded
    with -1. Arrays become torch tensors if torch has been imported. The rest are lists.

    Args:
        samples: As a `Dataset` or a stream gives them, with frames of one size.
    """
    shapes = {tuple(sample["frames"].shape[1:]) for sample in samples}
    if len(shapes) > 1:
        raise InputError(f"Frames of different shapes {sorted(shapes)} do not stack: pass size=.")
    batch: dict[str, Any] = {name: [sample[name] for sample in samples] for name in samples[0]}
    arrays = {
        "label": np.array(batch["label"]),
        "lengths": np.array([len(indices) for indices in batch["frame_indices"]]),
    }
    for name, fill in (("frames", 0), ("frame_indices", -1), ("timestamps", -1)):
        items = [np.asarray(item) for item in batch[name]]
        shape = (len(items), max(map(len, items)), *items[0].shape[1:])
        arrays[name] = np.empty(shape, items[0].dtype)
        for padded, item in zip(arrays[name], items, strict=True):
            padded[: len(item)], padded[len(item) :] = item, fill
    torch = sys.modules.get("torch")
    return batch | {name: torch.from_numpy(a) if torch else a for name, a in arrays.items()}
