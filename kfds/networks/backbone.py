"""A timm model that turns frames into features, for the trainer and for `confident`."""

import hashlib
import math
from typing import Any

import numpy as np
import torch
from msgspec import UNSET, Struct, UnsetType, field, structs
from torch import Tensor, nn

from kfds.common.arrays import Array
from kfds.errors import InputError, KfdsError

LUMA_WEIGHTS = (0.299, 0.587, 0.114)


class Backbone(Struct, frozen=True, kw_only=True):
    """Everything that a frame's features depend on."""

    name: str
    weights_sha256: str | None = None  # of a local file
    image_size: int = 224
    grey: bool = False
    local: bool = False  # a map of features, not one vector
    # Scale and crop as timm says for this model. Runs of format 1 took the whole central square.
    timm_preprocessing: bool = field(default=False, name="own_preprocessing")
    whole_frame: bool = False  # squeezed to a square, with nothing cropped
    loaded_sha256: str | UnsetType = UNSET  # of the weights, where its name does not fix them


def pinned(backbone: Backbone) -> Backbone:
    """With its weights' hash, if they may change: those of local-dir: and hf-hub: names may."""
    if ":" not in backbone.name or backbone.weights_sha256:
        return backbone
    return structs.replace(backbone, loaded_sha256=_digest(_timm_model(backbone, None, True)))


def _digest(model: Any) -> str:
    from safetensors.torch import save

    tensors = {name: value.clone().contiguous() for name, value in model.state_dict().items()}
    return hashlib.sha256(save(tensors)).hexdigest()


def pick_device(name: str | None) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    best = next((kind for kind, is_there in present.items() if is_there), "cpu")
    try:
        return torch.empty(0, device=name or best).device
    except (RuntimeError, AssertionError) as error:
        if name is None:
            raise KfdsError(
                f"The device {best} does not start ({str(error).splitlines()[0]}): free it, or "
                "pass --device cpu."
            ) from error
        raise InputError(
            f"--device must be cpu, or a cuda or mps device that is present, not {name!r}."
        ) from error


class FrameNetwork(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: Backbone, weights: str | None, device: torch.device, pretrained: bool = True
    ) -> None:
        from timm.data.config import resolve_model_data_config

        super().__init__()
        self.backbone = backbone
        self.model = _timm_model(backbone, weights, pretrained)
        if pretrained and backbone.loaded_sha256 and backbone.loaded_sha256 != _digest(self.model):
            raise InputError(
                f"The weights of {backbone.name} are not those that the run was trained with: put "
                "those back, or train again."
            )
        self.data_config = resolve_model_data_config(self.model)
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.data_config[name]), persistent=False)
        self.shape = self._tried_shape()
        self.to(device)
        if device.type != "mps":
            self.model.to(memory_format=torch.channels_last)

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 [N, S, S, 3] -> [N, C], or [N, C, H, W] for local features."""
        images = frames.to(self.mean.device) / 255
        if self.backbone.grey:
            images = (images @ images.new_tensor(LUMA_WEIGHTS)).unsqueeze(-1)
        images = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        features: Tensor = self._maps(images) if self.backbone.local else self.model(images)
        return features

    @torch.inference_mode()
    def frozen(self, frames: Tensor) -> Array:
        """The features as float16."""
        limit = float(np.finfo(np.float16).max)
        return np.asarray(self(frames).clamp(-limit, limit).half().contiguous().cpu().numpy())

    def _maps(self, images: Tensor) -> Tensor:
        maps: Tensor = self.model.forward_features(images)
        if maps.ndim == 3:  # a transformer's tokens
            maps = maps[:, getattr(self.model, "num_prefix_tokens", 0) :]
            side = math.isqrt(maps.shape[1])
            return maps.reshape(len(maps), side, side, -1).permute(0, 3, 1, 2)
        return maps.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else maps

    def _tried_shape(self) -> tuple[int, ...]:
        """The shape of one frame's features, found by running the model."""
        size = self.backbone.image_size
        try:
            with torch.no_grad():
                return tuple(self.eval()(torch.zeros(1, size, size, 3)).shape[1:])
        except (RuntimeError, AssertionError, ValueError) as error:
            raise _wrong_size(self.backbone, self.model) from error


def _timm_model(backbone: Backbone, weights: str | None, pretrained: bool) -> Any:
    import timm  # takes seconds, which a run on cached features is spared

    options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0}
    if weights:
        options["pretrained_cfg_overlay"] = {"file": weights}
    try:
        model: Any = timm.create_model(backbone.name, **options)
    except Exception as error:  # an unknown name, no network, the wrong file, ...
        raise InputError(
            f"Cannot load the backbone {backbone.name} ({' '.join(str(error).split())[:300]}): "
            "it must be a timm model's name, whose weights are on huggingface.co or in a file."
        ) from error
    made_for = model.pretrained_cfg
    if not made_for.get("fixed_input_size") or made_for["input_size"][-1] == backbone.image_size:
        return model
    try:
        return timm.create_model(backbone.name, img_size=backbone.image_size, **options)
    except Exception as error:  # each family fails in its own way
        raise _wrong_size(backbone, model) from error


def _wrong_size(backbone: Backbone, model: Any) -> InputError:
    return InputError(
        f"The backbone {backbone.name} cannot take frames of {backbone.image_size} pixels: set "
        f"the image size to {model.pretrained_cfg['input_size'][-1]}, for which it was made."
    )
