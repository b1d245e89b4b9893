"""The work folder: which plan it is for, and what an earlier try has written of that."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace

import msgspec
from msgspec import structs

from kfds.disk import footage
from kfds.errors import Occupied
from kfds.pipeline.core.plan import Plan, ShardPlan
from kfds.pipeline.core.stored import Stored
from kfds.pipeline.core.tasks import StoredSample, for_workers
from kfds.pipeline.output.checkpoints import (
    SUFFIX,
    Checkpoint,
    load_checkpoint,
    staged_name,
)
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.sameness import check_same, refusal
from kfds.store.card import UNFINISHED
from kfds.store.header import MANIFEST, WORK_FOLDER, Header

INTENT = f"{WORK_FOLDER}/build.json"


def start(output: Output, plan: Plan) -> None:
    """Note which plan the work is for. A finished dataset in the folder stays, until `finish`."""
    output.clear_work()
    with output.scratch() as scratch:
        output.write(INTENT, msgspec.json.encode(plan.header), scratch)
        if output.size(MANIFEST) is None:
            output.write_card(UNFINISHED, scratch)


def header_in(output: Output) -> Header | None:
    """Of the folder's unfinished build, else of its dataset."""
    return Header.parse(output.read(INTENT)) if has_checkpoints(output) else output.header()


def has_checkpoints(output: Output) -> bool:
    names = output.names(WORK_FOLDER)
    return any(name.endswith(SUFFIX) for name in names) and output.size(INTENT) is not None


def unfinished(output: Output, plan: Plan, may_discard: bool) -> Header | None:
    """How an earlier try at this plan began; None if there is nothing of it to continue."""
    if not has_checkpoints(output):
        return None
    begun = Header.parse(output.read(INTENT))
    try:
        check_same(output, begun, plan.header, "an unfinished build")
        if begun.versions != plan.header.versions:
            raise refusal(output, "an unfinished build by other versions of kfds or its decoder")
    except Occupied:
        if may_discard:
            return None
        raise
    return begun


def written_so_far(output: Output, shards: list[ShardPlan]) -> tuple[list[ShardPlan], Stored]:
    """Those of the shards that an earlier try has finished, and what it put in them."""
    written, samples, failures, source_hashes = [], [], [], {}
    for shard, checkpoint in _intact_checkpoints(output, shards):
        written.append(shard)
        failures += checkpoint.failures
        locations = {task.entry.source: task.location for task in for_workers(shard.tasks)}
        stamps = {source: footage.stamp(location) for source, location in locations.items()}
        for row in checkpoint.rows:
            # Under its shard even if it has no frames there, so that every row is counted.
            samples.append(structs.replace(StoredSample.of(row, output.location), shard=shard.path))
            if row.source in stamps and stamps[row.source] == checkpoint.stamps.get(row.source):
                source_hashes[row.source] = row.source_sha256
    wanted = {task.entry.key for shard in written for task in shard.tasks}
    return written, replace(Stored.by_key(samples, failures, wanted), source_hashes=source_hashes)


def forget_all_but(output: Output, shard_names: Container[str]) -> None:
    for name in sorted(output.names(WORK_FOLDER)):  # so a checkpoint goes before its shard
        shard_name, suffix = os.path.splitext(name)
        if suffix in (SUFFIX, ".tar") and shard_name not in shard_names:
            output.remove(f"{WORK_FOLDER}/{name}")


def _intact_checkpoints(
    output: Output, shards: list[ShardPlan]
) -> Iterator[tuple[ShardPlan, Checkpoint]]:
    names, replacing = set(output.names(WORK_FOLDER)), output.size(MANIFEST) is not None
    for shard in shards:
        if shard.name + SUFFIX in names:
            with suppress(msgspec.DecodeError):  # cut short by a power loss
                checkpoint = load_checkpoint(output, shard)
                if _is_intact(output, checkpoint, replacing):
                    yield shard, checkpoint


def _is_intact(output: Output, checkpoint: Checkpoint, replacing: bool) -> bool:
    """While a finished dataset is there, only the work folder holds anything of its successor."""
    if replacing and not checkpoint.staged:
        return False
    if checkpoint.shard is None:
        return True
    size = output.size(staged_name(checkpoint.shard.path)) if checkpoint.staged else None
    if size is None and not replacing:
        size = output.size(checkpoint.shard.path)
    return size == checkpoint.shard.size
