"""Samples that a dataset holds already, on their way to another shard without being decoded."""

from kfds.clips.clip import Clip
from kfds.disk import locations
from kfds.store.row import Row
from kfds.store.shard import ShardWriter


def copy_sample(clip: Clip, shard_path: str, writer: ShardWriter | None) -> Row:
    row = Row.unpacked(clip.replay)
    if writer:
        assert clip.stored_in and row.shard and row.offset is not None and row.size
        location, start = locations.join(clip.stored_in, row.shard), row.offset
        row.shard = shard_path
        frames = locations.blocks_between(location, start, start + row.size)
        row.offset = writer.add(row, frames, row.size)
    return row
