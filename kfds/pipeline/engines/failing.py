"""Clips that fail: trying them again, and keeping their earlier samples."""

from dataclasses import replace

from msgspec import structs

from kfds.pipeline.core.cuts import Cut
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.core.reconcile import with_fallback
from kfds.pipeline.core.stored import Stored
from kfds.pipeline.core.tasks import Copy, Decode, WorkerTask, worker_batches
from kfds.pipeline.engines.jobs import run_jobs
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import BuildJob, Built, failure_of
from kfds.pipeline.output.folder import Output

DAMAGED_NOW = "the file has changed, and is now damaged"


def best_of(task: WorkerTask, built: Built) -> tuple[Built, tuple[Copy, ...]]:
    """What to store. Where damage would cost a stored sample, the clip fails as a whole."""
    rows = {row.key: row for row, _ in built.samples}
    is_sound = not built.failures and not any(row.damaged for row in rows.values())
    if is_sound or not isinstance(task, Decode):
        return built, ()
    for stored in (copy.row() for copy in task.fallback):
        row = rows.get(stored.key)
        if not stored.is_dropped and (row is None or (row.damaged and not stored.damaged)):
            reason = built.failures[-1].reason if built.failures else DAMAGED_NOW
            failure = failure_of(task.entry, f"{reason}; its earlier sample stays")
            return Built([], [structs.replace(failure, sample_kept=True)]), task.fallback
    return built, ()


def retried(
    pool: Pool, output: Output, shards: list[ShardPlan], stored: Stored, cut: Cut
) -> Stored:
    """With the failed clips that now build marked stale. One that still fails costs no rewrite."""
    doubtful = {key: holding for key, holding in stored.holdings.items() if holding.may_mend}
    tasks = (task for shard in shards for task in shard.tasks if task.entry.key in doubtful)
    batches = worker_batches(with_fallback(task, doubtful[task.entry.key], cut) for task in tasks)
    if not batches:
        return stored
    with output.scratch() as scratch:
        for job, outcome in run_jobs(pool, BuildJob, batches, scratch):
            for task in job.tasks:
                key = task.entry.key
                (built, _), holding = best_of(task, outcome.built[key]), doubtful[key]
                built_before = 0 if holding.failed_whole else len(holding.samples)
                is_mended = len(built.samples) > built_before
                doubtful[key] = holding._replace(failures=built.failures, is_stale=is_mended)
    return replace(stored, holdings={**stored.holdings, **doubtful})
