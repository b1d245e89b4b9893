"""An open_clip model, which gives frames and texts features that can be compared."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from kfds.common.arrays import Array, Pixels
from kfds.errors import InputError
from kfds.networks.backbone import pick_device

CPU_BFLOAT16 = ("avx512_bf16", "amx_bf16", "bf16")  # without one of these it is emulated, slowly


class TextImageNetwork:
    def __init__(self, name: str, device: torch.device) -> None:
        """`name` is hf-hub:OWNER/NAME, local-dir:FOLDER or ARCHITECTURE:WEIGHTS."""
        import open_clip

        has_schema = name.startswith(("hf-hub:", "local-dir:"))
        architecture, _, weights = (name, "", "") if has_schema else name.partition(":")
        self.device, self.dtype = device, _quickest_type(device)
        precision = "pure_bf16" if self.dtype == torch.bfloat16 else "fp32"
        try:
            self.model: Any = open_clip.create_model_from_pretrained(
                architecture, weights or None, precision, device, return_transform=False
            ).eval()
            self.tokenizer = open_clip.get_tokenizer(architecture)
        except Exception as error:  # an unknown name, no network, the wrong files, ...
            raise InputError(
                f"Cannot load the model {name} ({' '.join(str(error).split())[:300]}). --param "
                "model must be hf-hub:OWNER/NAME, ARCHITECTURE:WEIGHTS or a folder, for open_clip."
            ) from error
        self.preparation = open_clip.get_model_preprocess_cfg(self.model)
        self.of_text = lru_cache(maxsize=4096)(self._of_text)

    @torch.inference_mode()
    def of_frames(self, frames: Pixels) -> Array:
        """uint8 [N, S, S, 3] -> float16 [N, D], of unit length."""
        images = torch.from_numpy(frames).to(self.device) / 255
        mean, std = (images.new_tensor(self.preparation[name]) for name in ("mean", "std"))
        images = ((images - mean) / std).permute(0, 3, 1, 2)
        size = np.broadcast_to(self.preparation["size"], 2).tolist()
        if list(images.shape[2:]) != size:
            images = torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)
        return _unit(self.model.encode_image(images.to(self.dtype))).astype(np.float16)

    def parts_of(self, text: str) -> list[str]:
        """As many as it takes for the model to read all of it."""
        tokens = self.tokenizer.encode(text, add_special_tokens=True)
        if len(tokens) <= self.tokenizer.context_length or len(text) < 2:
            return [text]
        middle = len(text) // 2
        space = text.rfind(" ", middle // 2, middle)
        middle = space if space > 0 else middle
        return self.parts_of(text[:middle]) + self.parts_of(text[middle:])

    @torch.inference_mode()
    def _of_text(self, text: str) -> Array:
        """[D], of unit length."""
        tokens = self.tokenizer(self.parts_of(text)).to(self.device)
        return _unit(self.model.encode_text(tokens, normalize=True).float().mean(dim=0))


@lru_cache(maxsize=1)
def loaded(name: str, weights_sha256: str | None, device: str | None) -> TextImageNetwork:
    """Kept, since `select` is called again for each question."""
    return TextImageNetwork(name, pick_device(device))


def _quickest_type(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        is_quick = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_quick = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, CPU_BFLOAT16))
    return torch.bfloat16 if is_quick else torch.float32


def _unit(features: torch.Tensor) -> Array:
    return np.asarray(torch.nn.functional.normalize(features.float(), dim=-1).cpu().numpy())
