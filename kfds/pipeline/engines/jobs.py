"""Giving sources to a pool, each with a spool and its share of the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count, repeat

from kfds.disk import footage, locations
from kfds.pipeline.core.tasks import WorkerTask
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.processes import JOBS_AHEAD_PER_WORKER, MAX_WAITING_JOBS
from kfds.pipeline.messages import Job, Outcome

KEEP_SPOOL_BYTES = 32 << 20


def run_jobs(
    pool: Pool,
    make_job: Callable[[Sequence[WorkerTask], str, int], Job],
    batches: Sequence[Sequence[WorkerTask]],
    scratch: str,
) -> Iterator[tuple[Job, Outcome]]:
    """Each job's spool is valid until the next outcome is taken."""
    free: list[str] = []
    fresh = (locations.join(scratch, f"spool-{number}") for number in count())
    shares = cores_for([tasks[0].location for tasks in batches], pool.size)
    jobs = (
        make_job(tasks, free.pop() if free else next(fresh), cores)
        for tasks, cores in zip(batches, shares, strict=True)
    )
    for job, outcome in pool.map(jobs):
        yield job, outcome
        are_enough_free = len(free) >= JOBS_AHEAD_PER_WORKER * pool.size
        with suppress(FileNotFoundError):
            if are_enough_free or os.path.getsize(job.spool) > KEEP_SPOOL_BYTES:
                os.remove(job.spool)
        free.append(job.spool)


def cores_for(sources: list[str], workers: int) -> Iterator[int]:
    """A source gets every core if the other workers would finish all that follows before it."""
    remote = bool(sources) and locations.is_remote(sources[0])
    last = sources[-(workers if remote else MAX_WAITING_JOBS) :] if workers > 1 else []
    yield from repeat(1, len(sources) - len(last))
    sizes = [footage.stamp(location).size for location in last]
    left = sum(sizes)
    for size in sizes:
        left -= size
        yield workers if size * (workers - 1) > left else 1
