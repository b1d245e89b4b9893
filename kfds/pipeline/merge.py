"""`kfds.merge`: several datasets in, one out."""

from typing import cast

from kfds.disk import locations
from kfds.errors import InputError
from kfds.options.base import takes
from kfds.options.building import BuildOptions
from kfds.options.datasets import MergeOptions
from kfds.pipeline.engines.coordinator import Coordinator
from kfds.pipeline.engines.processes import ProcessPool
from kfds.pipeline.output.folder import Output
from kfds.pipeline.planning.merging import plan_merge
from kfds.pipeline.planning.predecessor import with_predecessor
from kfds.pipeline.result import BuildResult, resumable, summed_up
from kfds.store.manifest import Manifest


@takes(MergeOptions)
def merge(options: MergeOptions) -> BuildResult:
    """Copy datasets into one, without decoding or their videos. Classes are matched by name.

    Datasets that cannot be one raise InputError. The same call continues an interrupted merge.
    """
    manifests = [Manifest(place) for place in cast(list[locations.Place], options.datasets)]
    if not manifests or options.out is None:
        raise InputError("Give the datasets to merge, and --out.")
    output = Output(locations.resolve(options.out))
    if any(output.holds(manifest.location) for manifest in manifests):
        raise InputError("--out must be another folder than those that are merged.")
    with resumable(), ProcessPool(1, BuildOptions.timeout) as idle:
        output.check_ours()
        plan = plan_merge(manifests, options.shard_size)
        if not options.overwrite:
            plan = with_predecessor(plan, output)
        running = BuildOptions(overwrite=options.overwrite, progress=options.progress)
        done, header = Coordinator(plan, None, output, idle, running).build()
    # Its parts' failures are on record, but nothing failed here.
    return BuildResult(output.for_caller, [], summed_up(output, done, header, []))
