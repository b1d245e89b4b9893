"""Applying a user's transform to a clip's frames, in the form that it needs."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

Transform = Callable[[Any], Any]
FROM_ARRAYS = {"ToImage", "ToTensor", "ToPILImage"}  # these read a single NumPy picture themselves


def transformed(transform: Transform, frames: Any) -> Any:
    """torchvision's transforms pass NumPy arrays by without a word, so they get a Video.

    They may lie anywhere inside the user's function or module, which only a hook can see.
    """
    if "torchvision" not in sys.modules:
        result = transform(frames)
        if "torchvision" not in sys.modules:  # the transform itself may have imported it
            return result
    from torch.nn.modules.module import register_module_forward_pre_hook

    thread = threading.get_ident()

    def hook(module: Any, inputs: tuple[Any, ...]) -> Any:
        is_ours = threading.get_ident() == thread  # a model may be running in another
        return _as_videos(inputs) if is_ours and _needs_video(module, inputs) else None

    with register_module_forward_pre_hook(hook):
        return _in_steps(transform, frames)


def _in_steps(transform: Any, frames: Any) -> Any:
    """Converts where the hook cannot: for a bare `forward`, and transforms that are no modules."""
    if (
        type(transform).__module__.startswith("torchvision.")
        and type(transform).__name__ == "Compose"
    ):
        for step in transform.transforms:
            frames = _in_steps(step, frames)
        return frames
    owner = getattr(transform, "__self__", transform)
    return transform(_as_videos(frames) if _needs_video(owner, (frames,)) else frames)


def _needs_video(module: Any, inputs: tuple[Any, ...]) -> bool:
    lineage = type(module).__mro__
    kinds = {kind.__name__ for kind in lineage if kind.__module__.startswith("torchvision.")}
    if "Lambda" in kinds:
        return not issubclass(np.ndarray, getattr(module, "types", object))
    if kinds & FROM_ARRAYS:
        return all(getattr(value, "ndim", 4) >= 4 for value in inputs)
    return bool(kinds) and "Compose" not in kinds  # a Compose may begin with a function of arrays


def _as_videos(value: Any) -> Any:
    """An earlier step may have made the clip grey, moved its colours, or put it in a dictionary."""
    if isinstance(value, dict):
        return {name: _as_videos(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_as_videos, value))
    if not isinstance(value, np.ndarray) or value.ndim < 3:
        return value
    import torch
    from torchvision.tv_tensors import Video

    tensor = torch.from_numpy(np.ascontiguousarray(value))
    if tensor.shape[-1] in (1, 3):
        tensor = tensor.movedim(-1, -3)
    elif tensor.ndim == 3:
        tensor = tensor[:, None]
    return Video(tensor) if tensor.ndim > 3 else tensor
