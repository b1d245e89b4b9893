"""The way from stored frames to a backbone's input."""

import math
import random

import numpy as np
import torch
from torch import Tensor, nn

from kfds.common.arrays import Array
from kfds.loading.stored import Stored
from kfds.networks.backbone import FrameNetwork

CROP_AREAS = (0.25, 1.0)  # as shares of the largest square, or of the whole frame
CROP_STRETCH = 4 / 3


class Extractor(FrameNetwork):
    def prepared(self, stored: Stored) -> Tensor:
        """uint8 [T, S, S, 3], scaled and cropped as the backbone's makers tested it."""
        if self.backbone.whole_frame:
            return self._scaled(stored.decode(), self.backbone.image_size, self.backbone.image_size)
        if not self.backbone.timm_preprocessing:
            return torch.from_numpy(stored.decode(self.backbone.image_size))
        # timm's own transform goes through floats, and takes three times as long.
        frames = stored.decode()
        size = self.backbone.image_size
        shorter = min(frames.shape[1:3])
        squashes = self.data_config["crop_mode"] != "center"
        uncropped = math.floor(size / min(1, self.data_config["crop_pct"]))
        rows, columns = (
            uncropped * (shorter if squashes else side) // shorter for side in frames.shape[1:3]
        )
        top, left = round((rows - size) / 2), round((columns - size) / 2)
        return self._scaled(frames, rows, columns)[:, top : top + size, left : left + size]

    def augmented(self, frames: Array, rng: random.Random, mirror: bool) -> Tensor:
        """uint8 [T, S, S, 3] from a clip's RGB frames, with one random crop for all of them."""
        height, width = frames.shape[1:3]
        largest = (height, width) if self.backbone.whole_frame else (min(height, width),) * 2
        scale = math.sqrt(rng.uniform(*CROP_AREAS))
        stretch = CROP_STRETCH ** rng.uniform(-0.5, 0.5)
        rows, columns = (
            min(height, math.ceil(largest[0] * scale / stretch)),
            min(width, math.ceil(largest[1] * scale * stretch)),
        )
        top, left = rng.randint(0, height - rows), rng.randint(0, width - columns)
        size = self.backbone.image_size
        scaled = self._scaled(frames[:, top : top + rows, left : left + columns], size, size)
        return scaled.flip(2) if mirror and rng.random() < 0.5 else scaled

    def _scaled(self, frames: Array, rows: int, columns: int) -> Tensor:
        """As Pillow scales, with which backbones are trained."""
        images = torch.from_numpy(np.ascontiguousarray(frames)).permute(0, 3, 1, 2)
        mode = "bilinear" if self.data_config["interpolation"] == "bilinear" else "bicubic"
        scaled: Tensor = nn.functional.interpolate(
            images, (rows, columns), mode=mode, antialias=True
        )
        return scaled.permute(0, 2, 3, 1)
