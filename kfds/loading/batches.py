"""Samples to batches."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kfds.errors import InputError


def collate(samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Stack samples, padding in time, and add "lengths".

    "frames" is [B, T, ...], padded with 0; "frame_indices" and "timestamps" are [B, T], padded
    with -1, as "labels" is to [B, L]; "frame_labels" is [B, T, classes], padded with False.
    Where a transform gives dictionaries or tuples, each of their parts is stacked.
    Arrays become torch tensors if torch has been imported. The rest are lists.

    Args:
        samples: As a `Dataset` or a stream gives them, with frames of one size.
    """
    batch: dict[str, Any] = {name: [sample[name] for sample in samples] for name in samples[0]}
    batch["lengths"] = lengths = [indices.shape[-1] for indices in batch["frame_indices"]]
    torch = sys.modules.get("torch")
    convert = torch.as_tensor if torch else np.asarray
    for name, fill in (
        ("frames", 0),
        ("frame_indices", -1),
        ("timestamps", -1),
        ("label", 0),
        ("labels", -1),
        ("frame_labels", 0),
        ("lengths", 0),
    ):
        if name in batch:
            batch[name] = stacked(batch[name], lengths, fill, convert)
    return batch


def stacked(
    items: Sequence[Any], lengths: list[int], fill: int = 0, convert: Any = np.asarray
) -> Any:
    """`lengths` are the clips' numbers of frames, by which their axis of time is known."""
    first = items[0]
    if isinstance(first, Mapping):
        return {
            name: stacked([item[name] for item in items], lengths, fill, convert) for name in first
        }
    if isinstance(first, list) and list(map(len, items)) == lengths:  # a list of frames
        return stacked([stacked(clip, [], fill, convert) for clip in items], lengths, fill, convert)
    if isinstance(first, tuple | list) and len(set(map(len, items))) == 1:
        return [stacked(part, lengths, fill, convert) for part in zip(*items, strict=True)]
    if isinstance(first, int | float | np.number):
        return convert(np.array(items))
    if not hasattr(first, "dtype"):
        return list(items)
    shapes = [tuple(item.shape) for item in items]
    sizes = [list(along_axis) for along_axis in zip(*shapes, strict=False)]
    uneven = [axis for axis, along_axis in enumerate(sizes) if len(set(along_axis)) > 1]
    # Pictures may be padded only in time. Arrays of fewer axes, such as tokens, may be on any axis.
    are_pictures = len(sizes) > 2
    time_axes = [axis for axis in uneven if axis == 0 or sizes[axis] == lengths]
    misfit = are_pictures and (len(uneven) > 1 or uneven != time_axes)
    if misfit or len(set(map(len, shapes))) > 1:
        raise InputError(f"Frames of the shapes {sorted(set(shapes))} do not stack: pass size=.")
    shape = (len(items), *map(max, sizes))
    is_tensor = hasattr(first, "new_empty")
    if is_tensor:
        result = sys.modules["torch"].empty(shape, dtype=first.dtype, device=first.device)
    else:
        result = np.empty(shape, first.dtype)
    if uneven:
        result[:] = fill
    for number, item in enumerate(items):
        result[(number, *map(slice, item.shape))] = item
    return result if is_tensor else convert(result)
