"""Writing samples to shards in the planned order, which makes the bytes independent of timing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kfds.clips.clip import Splits
from kfds.disk import locations
from kfds.pipeline import spool
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.core.tasks import (
    Copy,
    WorkerTask,
    for_workers,
    runs_of_one_source,
    worker_batches,
)
from kfds.pipeline.engines.failing import best_of
from kfds.pipeline.engines.jobs import run_jobs
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import BuildJob, Job, Outcome
from kfds.pipeline.output.checkpoints import Checkpoint, save_checkpoint, staged_name
from kfds.pipeline.output.folder import Output
from kfds.store.formats.base import Format
from kfds.store.header import MANIFEST, Shard
from kfds.store.row import Row
from kfds.store.shard import ShardWriter

# Told of clips done: their splits, their number, and the bytes stored for them.
OnProgress = Callable[[Splits, int, int], None]


def write_shards(
    pool: Pool, shards: list[ShardPlan], output: Output, format: Format, on_progress: OnProgress
) -> None:
    with output.scratch() as scratch:
        batches = [batch for shard in shards for batch in worker_batches(shard.tasks)]
        outcomes = run_jobs(pool, BuildJob, batches, scratch)
        for shard in shards:
            staged = output.size(MANIFEST) is not None
            with output.create(staged_name(shard.path) if staged else shard.path, scratch) as file:
                writer = ShardWriter(file, format.member) if format.holds_frames else None
                filling = Filling(shard, writer, Checkpoint(staged=staged))
                for tasks in runs_of_one_source(shard.tasks):
                    size_before = filling.size
                    if for_workers(tasks):
                        job, outcome = next(outcomes)
                    for task in tasks:
                        if isinstance(task, Copy):
                            filling.copy(task)
                        else:
                            filling.store(task, job, outcome)
                    on_progress(shard.splits, len(tasks), filling.size - size_before)
                filling.close()
            save_checkpoint(output, shard, filling.checkpoint, scratch)


@dataclass
class Filling:
    """A shard on its way, with the record of what has gone into it."""

    shard: ShardPlan
    writer: ShardWriter | None  # None if no frames are stored
    checkpoint: Checkpoint

    @property
    def size(self) -> int:
        return self.writer.size if self.writer else 0

    def copy(self, task: Copy) -> None:
        row = task.row()
        self.checkpoint.rows.append(row)
        if row.shard and row.offset and row.size:
            location = locations.join(task.sample.dataset, row.shard)
            self._add(row, locations.blocks_between(location, row.offset, row.offset + row.size))

    def store(self, task: WorkerTask, job: Job, outcome: Outcome) -> None:
        built, copies = best_of(task, outcome.built[task.entry.key])
        self.checkpoint.stamps[task.entry.source] = outcome.stamp
        self.checkpoint.failures += built.failures
        for copy in copies:
            self.copy(copy)
        for row, ranges in built.samples:
            self.checkpoint.rows.append(row)
            if ranges:
                row.size = spool.length(ranges)
                self._add(row, spool.read(job.spool, ranges))

    def close(self) -> None:
        if self.writer and self.size:
            self.writer.close()
            sha256 = self.writer.digest.hexdigest()
            self.checkpoint.shard = Shard(self.shard.path, self.size, sha256, self.shard.splits)

    def _add(self, row: Row, frames: Iterable[bytes]) -> None:
        assert self.writer and row.size
        row.shard, row.offset = self.shard.path, self.writer.add(row, frames, row.size)
