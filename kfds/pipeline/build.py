"""`kfds.build`: options in, dataset out."""

import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec import structs

from kfds.common import extras
from kfds.common.collector import collector_paused
from kfds.common.text import summary_text
from kfds.common.threads import available_cores
from kfds.disk.folders import scratch_folder
from kfds.errors import InputError
from kfds.options.base import takes
from kfds.options.building import BuildOptions
from kfds.pipeline.engines.pool import InlinePool, Pool
from kfds.pipeline.engines.processes import ProcessPool
from kfds.pipeline.result import (
    BuildResult,
    budget_advice,
    resumable,
    snap_advice,
    summed_up,
    update_facts,
)


@takes(BuildOptions)
def build(options: BuildOptions) -> BuildResult:
    """Build a keyframe dataset from a recipe, or rebuild one from its manifest.

    The same call continues an interrupted build; with `update` it brings a dataset in line with its
    sources. It raises InputError for a wrong call or input, MethodError if a user's method fails,
    and BuildError if the build stops. Clips that fail do not raise: see the result's `failures`.
    """
    extras.require(options.engine)
    if (not options.recipe) == (options.from_manifest is None):
        raise InputError(
            "Give either what to build, as in kfds build videos/ or kfds build "
            "clips.csv (see kfds list for more), or --from-manifest."
        )
    if options.update and (options.overwrite or options.from_manifest):
        raise InputError("--update goes with neither --overwrite nor --from-manifest.")
    with resumable(), open_pool(options) as pool:
        return _build(options, pool)


def open_pool(options: BuildOptions) -> Pool:
    """With Ray too, what comes before the shards runs on this machine."""
    if options.engine == "inline":
        return InlinePool()
    pool = ProcessPool(options.workers or available_cores(), options.timeout)
    if options.engine == "local":
        pool.warm_up(1 if options.update else 4)
    return pool


def _build(options: BuildOptions, pool: Pool) -> BuildResult:
    # Imported only now, while the workers load their libraries.
    with collector_paused():
        from kfds.pipeline.engines.coordinator import Coordinator
        from kfds.pipeline.engines.looking import PoolLooker
        from kfds.pipeline.planning.changes import described
        from kfds.pipeline.planning.request import prepare

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(scratch_folder())) if options.dry_run else None
        request = prepare(options, scratch, partial(PoolLooker, pool))
        output, plan = request.output, request.plan
        facts = [("note", note) for note in request.owners_notes] + described(request.changes)
        coordinator = Coordinator(plan, request.selector, output, pool, options)
        if options.dry_run:
            if plan.is_update:
                facts += update_facts(coordinator.preview())
            else:
                facts = coordinator.estimate() + facts
            summary = summary_text([*facts, ("dry run", "nothing was written")])
            return BuildResult(output.for_caller, [], summary, request.changes)
        started = time.monotonic()
        done, header = coordinator.build()
    if request.selector:
        facts += snap_advice(done, header, request.selector, time.monotonic() - started)
        facts += budget_advice(header, options)
    failures = [
        structs.replace(failure, source=request.real_names.get(failure.source, failure.source))
        for failure in header.failures
    ]
    summary = summed_up(output, done, header, facts + update_facts(done))
    return BuildResult(output.for_caller, failures, summary, request.changes)
