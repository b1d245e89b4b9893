"""Running sources in a pool and writing their samples to shards, in the planned order."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from kfds.pipeline import spool
from kfds.pipeline.jobs import Job, Outcome
from kfds.pipeline.output import Output
from kfds.pipeline.plan import ShardPlan
from kfds.pipeline.pool import PackedTask, Pool
from kfds.pipeline.records import Record, save_record, staged_name
from kfds.sources.clip import Clip
from kfds.store.header import MANIFEST, Shard
from kfds.store.shard import ShardWriter

KEEP_SPOOL_BYTES = 32 << 20

# Told of clips done: their splits, their number, and the bytes stored for them.
OnProgress = Callable[[tuple[str, ...], int, int], None]


def run_sources(
    pool: Pool, task: PackedTask, sources: Iterable[list[Clip]], scratch: str, thumbnails: int = 0
) -> Iterator[tuple[Job, Outcome]]:
    """Each job's spool is valid until the next outcome is taken."""
    jobs = (
        Job(clips, os.path.join(scratch, f"spool-{number % pool.jobs_ahead}"), thumbnails)
        for number, clips in enumerate(sources)
    )
    for job, outcome in pool.map(task, jobs):
        yield job, outcome
        with suppress(FileNotFoundError):
            if os.path.getsize(job.spool) > KEEP_SPOOL_BYTES:
                os.remove(job.spool)


def write_shards(
    pool: Pool,
    task: PackedTask,
    shards: list[ShardPlan],
    output: Output,
    format: str,
    on_progress: OnProgress,
) -> None:
    with output.scratch() as scratch:
        sources = (clips for shard in shards for clips in shard.sources)
        outcomes = run_sources(pool, task, sources, scratch)
        for shard in shards:
            record = Record(staged=output.size(MANIFEST) is not None)
            name = staged_name(shard.path) if record.staged else shard.path
            with output.create(name, scratch) as file:
                writer = None if format == "none" else ShardWriter(file, format)
                for job, outcome in islice(outcomes, len(shard.sources)):
                    stored = _store(job, outcome, shard, writer)
                    record.rows += [row for row, _ in outcome.samples]
                    record.failures += outcome.failures
                    record.stamps[job.clips[0].source] = outcome.stamp
                    on_progress(shard.splits, len(job.clips), stored)
                if writer and record.rows:
                    writer.close()
                    sha256 = writer.digest.hexdigest()
                    record.shard = Shard(shard.path, writer.size, sha256, shard.splits)
            save_record(output, shard, record, scratch)


def _store(job: Job, outcome: Outcome, shard: ShardPlan, writer: ShardWriter | None) -> int:
    """Copy a source's samples to the shard, note their places, and return the bytes written."""
    for row, _ in outcome.samples:
        row.shard = row.offset = row.size = None  # a replayed row comes with its old ones
    if writer is None or not outcome.samples:
        return 0
    before = writer.size
    with open(job.spool, "rb", buffering=0) as file:
        for row, extents in outcome.samples:
            row.shard, row.size = shard.path, spool.length(extents)
            row.offset = writer.add(row, spool.read(file, extents), row.size)
    return writer.size - before
