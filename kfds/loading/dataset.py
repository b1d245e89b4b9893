"""Samples by index or key."""

import random
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from kfds.common.text import plural
from kfds.disk.locations import Place
from kfds.errors import InputError
from kfds.loading.background import thinned
from kfds.loading.narrowing import chosen_places
from kfds.loading.samples import LoadedSample, Sampler
from kfds.loading.stored import fetch, open_stored
from kfds.loading.transforms import Transform


class Dataset:
    """A map-style dataset over a built folder or fsspec URL. It needs no torch.

    Index it by number or by key. A sample is a dict of "frames" (uint8 [T, H, W, 3] RGB), "label",
    "class_name", "key", "source", "group", "frame_indices", "timestamps" and "metadata". For
    several or timed labels it has "labels" (class numbers), "segments" (each a "start", "end" and
    "label") and "frame_labels" (bool [T, classes]). "video_metadata" gives its times to the video
    processors of transformers.

    Args:
        path: The dataset's folder or URL.
        split: "train", "val", "test" or "unused"; None for every clip.
        fold: From 1; None for the first, or the one that it was built for.
        frames: Exactly this many keyframes, one from each of as many equal parts, repeating
            where there are too few; None for every keyframe.
        size: Scale and centre-crop to size × size.
        sampling: "center" or "random": which keyframe of each part, or where a run lies.
        stride: Take a run of `frames` keyframes, this far apart, instead of equal parts.
        views: For testing: this many samplings in time, as a first axis of the arrays.
        crops: For testing: this many squares along the longer side, for each view.
        background: Of the split "train", keep this share of the clips that are only background.
        transform: Applied to a sample's frames, as NumPy. They become a uint8 Video [T, 3, H, W]
            where they reach one of torchvision's.
    """

    def __init__(
        self,
        path: Place,
        split: str | None = None,
        *,
        fold: int | None = None,
        frames: int | None = None,
        size: int | None = None,
        sampling: str = "center",
        stride: int | None = None,
        views: int | None = None,
        crops: int | None = None,
        background: float | None = None,
        transform: Transform | None = None,
    ) -> None:
        self.sampler = Sampler(frames, size, sampling, transform, stride, views, crops)
        self.manifest = open_stored(path)
        self.split = split
        self.fold = self.manifest.header.checked_fold(fold)
        self.rows = self.manifest.indices(split, fold)
        if background is not None:
            if split != "train":
                raise InputError('background= thins only the split "train": scores need all of it.')
            self.rows = thinned(self.manifest, self.rows, background)
        self.class_names = self.manifest.header.class_names

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int | str) -> LoadedSample:
        return self.draw(index)

    def draw(self, index: int | str, rng: random.Random | None = None) -> LoadedSample:
        """`self[index]`, with random sampling drawn from `rng`."""
        number = self._rows_by_key[index] if isinstance(index, str) else int(self.rows[index])
        row = self.manifest[number]
        stored = fetch(self.manifest, row, self.sampler.positions(row, rng))
        return self.sampler.sample(stored, len(self.class_names))

    def __repr__(self) -> str:
        header = self.manifest.header
        sampler = self.sampler
        which = f" ({self.split}, fold {self.fold})" if self.split else ""
        frames = plural(sampler.frames, "frame") if sampler.frames else "every keyframe"
        size = f" of {sampler.size}×{sampler.size}" if sampler.size else ""
        classes = plural(len(self.class_names), "class")
        return (
            f"<kfds.Dataset {self.manifest.folder}: {plural(len(self), 'clip')}{which} in "
            f"{classes}, by {header.settings.method}; {frames}{size}>"
        )

    def to_arrow(self) -> pa.Table:
        """The manifest's rows for these clips, in the order of their indices."""
        return self.manifest.table.take(np.asarray(self.rows)).replace_schema_metadata()

    def subset(self, rows: Any) -> "Dataset":
        """The same, with only some of its clips.

        Args:
            rows: An Arrow filter, such as `pyarrow.compute.field("motion") > 2`; a table from
                `to_arrow()`; keys; indices; or a true or false for each clip.
        """
        narrowed = copy(self)
        narrowed.rows = self.rows[chosen_places(self.to_arrow(), rows)]
        vars(narrowed).pop("_rows_by_key", None)
        return narrowed

    @cached_property
    def _rows_by_key(self) -> dict[str, int]:
        keys = self.manifest.column("key")
        return {keys[number]: number for number in self.rows.tolist()}
