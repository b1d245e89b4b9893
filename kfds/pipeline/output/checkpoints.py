"""A finished shard's results, kept in the work folder until the manifest is written."""

import msgspec
from msgspec import Struct

from kfds.disk.locations import Stamp
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.output.folder import Output
from kfds.store.header import WORK_FOLDER, Failure, Shard
from kfds.store.row import Row

SUFFIX = ".done"


class Checkpoint(Struct):
    shard: Shard | None = None  # None if no frames are stored
    rows: list[Row] = []
    failures: list[Failure] = []
    stamps: dict[str, Stamp] = {}  # by source, as it was when it was read
    staged: bool = False  # it waits in the work folder, since a finished dataset is still there


def staged_name(shard_path: str) -> str:
    return f"{WORK_FOLDER}/{shard_path.rpartition('/')[2]}"


def checkpoint_name(shard: ShardPlan) -> str:
    return f"{WORK_FOLDER}/{shard.name}{SUFFIX}"


def save_checkpoint(output: Output, shard: ShardPlan, checkpoint: Checkpoint, scratch: str) -> None:
    output.write(checkpoint_name(shard), msgspec.msgpack.encode(checkpoint), scratch)


def load_checkpoint(output: Output, shard: ShardPlan) -> Checkpoint:
    return msgspec.msgpack.decode(output.read(checkpoint_name(shard)), type=Checkpoint)
