"""The same plan as Ray tasks: one per shard, each writing its own shard."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import ray

from kfds.errors import BuildError, KfdsError, storage_errors
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.engines.processes import ProcessPool
from kfds.pipeline.engines.write_shards import OnProgress, write_shards
from kfds.pipeline.messages import PackedSetup
from kfds.pipeline.output.folder import Output
from kfds.store.formats.base import Format
from kfds.store.header import WORK_FOLDER

RETRIES = 5  # for lost nodes; a decoder's crash is caught inside the task
MAX_PENDING = 10_000


def write_shards_on_ray(
    setup: PackedSetup,
    shards: list[ShardPlan],
    output: Output,
    format: Format,
    on_progress: OnProgress,
    *,
    workers: int | None,
    timeout_seconds: float,
) -> None:
    with _session(workers):
        remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_write_shard)
        shared, waiting = ray.put(setup), iter(shards)
        pending: list[Any] = []
        try:
            while True:
                for shard in islice(waiting, (workers or MAX_PENDING) - len(pending)):
                    pending.append(remote.remote(shared, shard, output, format, timeout_seconds))
                if not pending:
                    return
                (done,), pending = ray.wait(pending)
                on_progress(*ray.get(done))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, KfdsError | OSError):
                raise cause from error
            raise BuildError(f"Ray could not run a shard: {cause}") from error
        finally:
            for reference in pending:
                ray.cancel(reference, force=True)


@contextmanager
def _session(workers: int | None) -> Iterator[None]:
    """The caller's session, the cluster at RAY_ADDRESS, or a local instance."""
    if ray.is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS")
    local = {"address": "local", "num_cpus": workers, "include_dashboard": False}
    try:
        ray.init(**({"address": address} if address else local), logging_level="warning")
    except (ConnectionError, ValueError) as error:
        raise BuildError(f"Cannot reach Ray at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@storage_errors()
def _write_shard(
    setup: PackedSetup, shard: ShardPlan, output: Output, format: Format, timeout_seconds: float
) -> tuple[tuple[str, ...], int, int]:
    if not output.names(WORK_FOLDER):
        raise BuildError(
            f"A Ray node cannot see {output.location}: --root and --out must be on shared storage."
        )
    stored: list[int] = []
    pool = ProcessPool(1, timeout_seconds)
    pool.setup = setup
    with pool:
        write_shards(pool, [shard], output, format, lambda splits, clips, size: stored.append(size))
    return shard.splits, len(shard.tasks), sum(stored)
