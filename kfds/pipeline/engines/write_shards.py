"""Running sources in a pool and writing their samples to shards, in the planned order."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, repeat

from msgspec import structs

from kfds.clips.clip import Clip
from kfds.disk import footage, locations
from kfds.pipeline import spool
from kfds.pipeline.engines.copying import copy_sample
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.processes import JOBS_AHEAD_PER_WORKER, MAX_WAITING_JOBS
from kfds.pipeline.messages import Outcome, SourceJob
from kfds.pipeline.output.checkpoints import Checkpoint, save_checkpoint, staged_name
from kfds.pipeline.output.folder import Output
from kfds.pipeline.plan import ShardPlan
from kfds.store.formats.base import Format
from kfds.store.header import MANIFEST, Shard
from kfds.store.shard import ShardWriter

KEEP_SPOOL_BYTES = 32 << 20

# Told of clips done: their splits, their number, and the bytes stored for them.
OnProgress = Callable[[tuple[str, ...], int, int], None]


def run_sources(
    pool: Pool,
    sources: list[list[Clip]],
    scratch: str,
    excerpt_bytes: int = 0,
) -> Iterator[tuple[SourceJob, Outcome]]:
    """Each job's spool is valid until the next outcome is taken."""
    free: list[str] = []
    fresh = (locations.join(scratch, f"spool-{number}") for number in count())
    jobs = (
        SourceJob(clips, free.pop() if free else next(fresh), excerpt_bytes, cores)
        for clips, cores in zip(sources, _cores(sources, pool.size), strict=True)
    )
    for job, outcome in pool.map(jobs):
        yield job, outcome
        with suppress(FileNotFoundError):
            if (
                len(free) >= JOBS_AHEAD_PER_WORKER * pool.size
                or os.path.getsize(job.spool) > KEEP_SPOOL_BYTES
            ):
                os.remove(job.spool)
        free.append(job.spool)


def _cores(sources: list[list[Clip]], workers: int) -> Iterator[int]:
    """A source gets every core if the other workers would finish all that follows before it."""
    remote = bool(sources) and locations.is_remote(sources[0][0].location)
    last = sources[-(workers if remote else MAX_WAITING_JOBS) :] if workers > 1 else []
    yield from repeat(1, len(sources) - len(last))
    sizes = [footage.stamp(own[0].location).size for own in last]
    left = sum(sizes)
    for size in sizes:
        left -= size
        yield workers if size * (workers - 1) > left else 1


def write_shards(
    pool: Pool,
    shards: list[ShardPlan],
    output: Output,
    format: Format,
    on_progress: OnProgress,
) -> None:
    with output.scratch() as scratch:
        sources = [clips for shard in shards for clips in shard.to_decode]
        outcomes = run_sources(pool, sources, scratch)
        for shard in shards:
            checkpoint = Checkpoint(staged=output.size(MANIFEST) is not None)
            name = staged_name(shard.path) if checkpoint.staged else shard.path
            with output.create(name, scratch) as file:
                writer = ShardWriter(file, format.member) if format.holds_frames else None
                for clips in shard.sources:
                    before = writer.size if writer else 0
                    if clips[0].stored_in:
                        checkpoint.rows += [copy_sample(clip, shard.path, writer) for clip in clips]
                    else:
                        _store(*next(outcomes), shard, writer, checkpoint)
                    on_progress(shard.splits, len(clips), writer.size - before if writer else 0)
                if writer and checkpoint.rows:
                    writer.close()
                    sha256 = writer.digest.hexdigest()
                    checkpoint.shard = Shard(shard.path, writer.size, sha256, shard.splits)
            save_checkpoint(output, shard, checkpoint, scratch)


def _store(
    job: SourceJob, outcome: Outcome, shard: ShardPlan, writer: ShardWriter | None, into: Checkpoint
) -> None:
    """Copy a source's samples to the shard, and note their places."""
    into.rows += [row for row, _ in outcome.samples]
    into.stamps[job.clips[0].source] = outcome.stamp
    if writer and outcome.samples:
        with open(job.spool, "rb", buffering=0) as file:
            for row, extents in outcome.samples:
                row.shard, row.size = shard.path, spool.length(extents)
                row.offset = writer.add(row, spool.read(file, extents), row.size)
    fallbacks = {clip.key: clip.fallback for clip in job.clips}
    for failure in outcome.failures:
        if fallback := fallbacks.get(failure.clip):
            into.rows += [copy_sample(clip, shard.path, writer) for clip in fallback]
            reason = f"{failure.reason}; its earlier sample stays"
            failure = structs.replace(failure, reason=reason, sample_kept=True)
        into.failures.append(failure)
