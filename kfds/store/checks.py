"""What must hold of a manifest's rows. A manifest may come from a stranger."""

from collections.abc import Callable
from types import NoneType
from typing import Any, get_args, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kfds.common.arrays import Array
from kfds.store.header import SPLITS, Header
from kfds.store.row import Row

ALWAYS_FILLED = [
    name for name, hint in get_type_hints(Row).items() if NoneType not in get_args(hint)
]
STORAGE = ("shard", "offset", "size")
MAX_SIDE = 65500
OUTSIDE = r"^$|^[/\\]|^[A-Za-z]:[/\\]|://|^pipe:|(^|[/\\])\.\.([/\\]|$)|\x00"


def check_rows(table: pa.Table, header: Header, after_batch: Callable[[], None]) -> None:
    """Raise ValueError, naming the first rule that a row breaks."""
    _require(len(table) == header.totals.clips > 0, "the number of rows is wrong")
    _require(len(header.totals.splits) == header.folds, "the number of folds is wrong")
    _require(pc.count_distinct(table["key"]).as_py() == len(table), "a key is repeated")
    format = header.format
    required = {*ALWAYS_FILLED, *(STORAGE if format.holds_frames else ()), *format.columns}
    shard_paths = pa.array([shard.path for shard in header.shards], pa.string())
    shard_sizes = np.array([shard.size for shard in header.shards], np.float64)
    for batch in table.to_batches():
        for name in required.intersection(batch.schema.names):
            column = batch[name]
            inner_nulls = pa.types.is_list(column.type) and column.flatten().null_count
            _require(not column.null_count and not inner_nulls, f"a {name} is missing")
        _check_names(batch, header)
        _check_frames(batch, header)
        if header.totals.several_labels:
            _check_labels(batch, header)
        if format.holds_frames:
            shards = pc.index_in(batch["shard"], shard_paths)
            _require(not shards.null_count, "a row's shard is not one of the dataset's")
            offset, size = (np.asarray(batch[name], np.float64) for name in ("offset", "size"))
            inside = (offset >= 0) & (size > 0) & (offset + size <= shard_sizes[np.asarray(shards)])
            _require(inside, "a sample lies outside its shard")
        for holds, problem in format.rules(batch):
            _require(holds, problem)
        after_batch()


def _check_names(batch: pa.RecordBatch, header: Header) -> None:
    _require(
        pc.match_substring_regex(batch["key"], r"^[A-Za-z0-9_-]{1,80}$"), "a key is not a slug"
    )
    outside = pc.match_substring_regex(batch["source"], OUTSIDE)
    _require(pc.invert(outside), "a source is not a path inside its folder")
    labels = np.asarray(batch["label"])
    _require((labels >= -1) & (labels < len(header.class_names)), "a label has no class")
    _require(_lengths(batch["splits"]) == header.folds, "a row lacks a split for each fold")
    _require(pc.is_in(batch["splits"].flatten(), pa.array(SPLITS)), "a split is unknown")


def _check_frames(batch: pa.RecordBatch, header: Header) -> None:
    for side in (np.asarray(batch["width"]), np.asarray(batch["height"])):
        _require((side > 0) & (side <= MAX_SIDE), "a frame size is impossible")
    if "crop" in batch.schema.names:
        crops = batch["crop"].drop_null()
        _require(_lengths(crops) == 4, "a crop is not four numbers")
        _require(np.asarray(crops.flatten()).reshape(-1, 4) >= [0, 0, 1, 1], "a crop is impossible")
    counts = _lengths(batch["frame_indices"])
    _require(counts > 0, "a row has no keyframes")
    ends = np.cumsum(counts)
    for name in ("frame_indices", "timestamps"):
        _require(_lengths(batch[name]) == counts, f"a row has the wrong number of {name}")
        values = np.asarray(batch[name].flatten())
        rising = values[1:] > values[:-1]
        rising[ends[:-1] - 1] = True  # from one row to the next
        _require(rising, f"a row's {name} do not increase")
    indices = np.asarray(batch["frame_indices"].flatten())
    start = np.asarray(batch["start_frame"], np.int64)
    inside = (indices[ends - counts] >= start) & (indices[ends - 1] < start + batch["num_frames"])
    _require(inside & (start >= 0), "a keyframe lies outside its clip")


def _check_labels(batch: pa.RecordBatch, header: Header) -> None:
    labels, segments, by_frame = batch["labels"], batch["segments"], batch["frame_labels"]
    numbers = labels.flatten(), segments.flatten().field("label"), by_frame.flatten().flatten()
    parts = labels, segments, by_frame, by_frame.flatten(), *segments.flatten().flatten(), *numbers
    _require([not part.null_count for part in parts], "a row lacks some of its labels")
    for found in map(np.asarray, numbers):
        _require((found >= 0) & (found < len(header.class_names)), "a label has no class")
    _require(_lengths(by_frame) == _lengths(batch["frame_indices"]), "a keyframe lacks its labels")


def _lengths(lists: pa.ListArray) -> Array:
    return np.asarray(lists.value_lengths())


def _require(holds: Any, problem: str) -> None:
    if not np.all(np.asarray(holds)):
        raise ValueError(problem)
