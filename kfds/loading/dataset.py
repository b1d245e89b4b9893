"""Samples by index."""

from kfds.loading.samples import Sample, Sampler, Transform
from kfds.loading.stored import fetch, open_stored
from kfds.locations import Place


class Dataset:
    """A map-style dataset over a built folder or fsspec URL. It needs no torch.

    Args:
        split: "train", "val", "test" or "unused"; None for every clip.
        fold: from 1.
        frames: exactly this many keyframes, one from each of as many equal parts, repeating
            where there are too few; None for every keyframe.
        size: scale and centre-crop to size × size.
        sampling: "center" or "random": which keyframe of each part.
        transform: applied to the frames, uint8 [T, H, W, 3] RGB.

    A sample is a dict of "frames", "label", "key", "frame_indices", "timestamps" and "metadata".
    """

    def __init__(
        self,
        path: Place,
        split: str | None = None,
        *,
        fold: int = 1,
        frames: int | None = None,
        size: int | None = None,
        sampling: str = "center",
        transform: Transform | None = None,
    ) -> None:
        self.sampler = Sampler(frames, size, sampling, transform)
        self.manifest = open_stored(path)
        self.rows = self.manifest.indices(split, fold)
        self.class_names = self.manifest.header.class_names

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        row = self.manifest[int(self.rows[index])]
        return self.sampler.sample(fetch(self.manifest, row, self.sampler.positions(row)))
