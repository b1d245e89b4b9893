"""Applying a user's transform to a clip's frames, in the form that it needs."""

from collections.abc import Callable
from typing import Any

import numpy as np

Transform = Callable[[Any], Any]


def transformed(transform: Transform, frames: Any) -> Any:
    """torchvision's transforms pass NumPy arrays by without a word, so they get a Video."""
    own = type(transform)
    # Each step is judged by itself, since a chain may begin with functions of arrays.
    if own.__module__.startswith("torch") and own.__name__ in ("Compose", "Sequential"):
        steps: Any = getattr(transform, "transforms", transform)
        for step in steps:
            frames = transformed(step, frames)
        return frames
    bases = {kind.__name__ for kind in own.__mro__ if kind.__module__.startswith("torchvision.")}
    if bases and "Lambda" not in bases and isinstance(frames, np.ndarray) and frames.ndim == 4:
        import torch
        from torchvision.tv_tensors import Video

        frames = Video(torch.from_numpy(np.ascontiguousarray(frames)).permute(0, 3, 1, 2))
    return transform(frames)
