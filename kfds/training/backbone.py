"""A frozen timm model that turns frames into features."""

import math
from typing import Any

import numpy as np
import torch

from kfds.arrays import Array, Pixels
from kfds.errors import InputError
from kfds.training.config import Backbone

LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def pick_device(name: str | None) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    name = name or next((kind for kind, is_there in present.items() if is_there), "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"--device must be cpu, or a cuda or mps device that is present, not {name!r}."
        ) from error


class Extractor:
    def __init__(self, backbone: Backbone, weights: str | None, device: torch.device) -> None:
        import timm  # takes seconds, which a run on cached features is spared

        self.backbone, self.device = backbone, device
        options: dict[str, Any] = {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
        try:
            known = timm.get_pretrained_cfg(backbone.name)
            if known and known.fixed_input_size:
                options["img_size"] = backbone.image_size
            model: Any = timm.create_model(backbone.name, pretrained=True, num_classes=0, **options)
        except Exception as error:  # an unknown name, no network, the wrong file, ...
            raise InputError(
                f"Cannot load the backbone {backbone.name} ({' '.join(str(error).split())[:300]}): "
                "--backbone takes a timm model name, and --weights a local file of its weights."
            ) from error
        self.model: Any = model
        self.model.eval().to(device)
        if device.type != "mps":
            self.model.to(memory_format=torch.channels_last)
        self.mean, self.std = (
            torch.tensor(self.model.pretrained_cfg[name], device=device) for name in ("mean", "std")
        )

    @torch.inference_mode()
    def __call__(self, frames: Pixels) -> Array:
        """uint8 [N, S, S, 3] -> float16 [N, C], or [N, C, H, W] for local features."""
        images = torch.from_numpy(frames).to(self.device) / 255
        if self.backbone.grey:
            images = (images @ images.new_tensor(LUMA_WEIGHTS)).unsqueeze(-1)
        images = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        features = self._maps(images) if self.backbone.local else self.model(images)
        limit = float(np.finfo(np.float16).max)
        return np.asarray(features.clamp(-limit, limit).half().contiguous().cpu().numpy())

    def _maps(self, images: torch.Tensor) -> torch.Tensor:
        maps: torch.Tensor = self.model.forward_features(images)
        if maps.ndim == 3:  # a transformer's tokens
            maps = maps[:, getattr(self.model, "num_prefix_tokens", 0) :]
            side = math.isqrt(maps.shape[1])
            return maps.reshape(len(maps), side, side, -1).permute(0, 3, 1, 2)
        return maps.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else maps
