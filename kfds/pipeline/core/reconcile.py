"""The one comparison of what is wanted with what is stored. It reads and writes nothing.

Building, resuming, repairing, updating and merging differ only in what they give it.
"""

import json
from dataclasses import replace

from msgspec import structs

from kfds.pipeline.core.cuts import Cut
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.core.stored import Holding, Stored
from kfds.pipeline.core.tasks import Copy, Decode, Entry, Replay, Task
from kfds.store.header import Failure
from kfds.store.row import Row


def reconcile(wanted: ShardPlan, stored: Stored, hasher: PixelHasher) -> ShardPlan:
    """The shard with a Copy for each sample that is stored, and kept if it needs nothing else."""
    copies: list[Copy] = []
    tasks: list[Task] = []
    failures: list[Failure] = []
    for task in wanted.tasks:
        holding = stored.holdings.get(task.entry.key)
        if holding is None:
            tasks.append(task)
        elif _will_do(holding, task, stored, hasher):
            reused = copies_of(holding, task, hasher.cut)
            copies += reused
            tasks += reused
            failures += holding.failures
        else:
            tasks.append(with_fallback(task, holding, hasher.cut))
    kept = len(copies) == len(tasks) and _are_stored_as(copies, wanted.path, stored)
    return replace(wanted, tasks=tasks, failures=failures, kept=kept)


def copies_of(holding: Holding, task: Task, cut: Cut) -> list[Copy]:
    """Its samples, with what the task now says of them."""
    if not isinstance(task, Decode):
        return [Copy(task.entry, sample) for sample in holding.samples]
    copies = []
    for sample in holding.samples:
        entry = task.entry.of_piece(cut, sample.entry.piece)
        if task.timeline:
            entry = task.labelled(entry, Row.unpacked(sample.packed_row))
        copies.append(Copy(entry, sample))
    return copies


def with_fallback(task: Task, holding: Holding, cut: Cut) -> Task:
    if isinstance(task, Decode):
        return structs.replace(task, fallback=tuple(copies_of(holding, task, cut)))
    return task


def same_metadata(first: str, second: str) -> bool:
    return first == second or json.loads(first) == json.loads(second)


def _will_do(holding: Holding, task: Task, stored: Stored, hasher: PixelHasher) -> bool:
    if holding.is_stale:
        return False
    if holding.failed_whole:  # which stands, unless the clip can now be copied
        return not isinstance(task, Copy)
    match task:
        case Copy():
            wanted = task.sample.pixel_hash
        case Replay():
            wanted = task.pixel_hash
        case Decode():
            wanted = str(hasher.of(task, stored.source_hashes.get(task.entry.source, "")))
    return all(sample.pixel_hash == wanted for sample in holding.samples)


def _are_stored_as(copies: list[Copy], path: str, stored: Stored) -> bool:
    """Whether the shard at `path` holds these samples, as they are to be, and no others."""
    if not all(_says_the_same(copy.entry, copy.sample.entry) for copy in copies):
        return False
    shards = [copy.sample.shard for copy in copies if copy.sample.shard]
    return shards == [path] * stored.shard_lengths.get(path, 0)


def _says_the_same(new: Entry, old: Entry) -> bool:
    if new == old:
        return True
    apart_from_metadata = structs.replace(new, metadata=old.metadata) == old
    return apart_from_metadata and same_metadata(new.metadata, old.metadata)
