"""Applying a user's transform to a clip's frames, in the form that it needs."""

from collections.abc import Callable
from typing import Any

import numpy as np

Transform = Callable[[Any], Any]
FROM_ARRAYS = {"ToImage", "ToTensor", "ToPILImage"}  # these read a single NumPy picture themselves


def transformed(transform: Transform, frames: Any) -> Any:
    """torchvision's transforms pass NumPy arrays by without a word, so they get a Video."""
    own = type(transform)
    # Each step is judged by itself, since a chain may begin with functions of arrays.
    if own.__module__.startswith("torch") and own.__name__ in ("Compose", "Sequential"):
        steps: Any = getattr(transform, "transforms", transform)
        for step in steps:
            frames = transformed(step, frames)
        return frames
    owner = type(getattr(transform, "__self__", transform))
    bases = {kind.__name__ for kind in owner.__mro__ if kind.__module__.startswith("torchvision.")}
    one_picture = bases & FROM_ARRAYS and getattr(frames, "ndim", 4) < 4
    if bases and "Lambda" not in bases and not one_picture:
        frames = _as_videos(frames)
    return transform(frames)


def _as_videos(value: Any) -> Any:
    """An earlier step may have made the clip grey, moved its colours, or put it in a dictionary."""
    if isinstance(value, dict):
        return {name: _as_videos(own) for name, own in value.items()}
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
