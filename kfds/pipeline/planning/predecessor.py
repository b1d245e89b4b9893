"""The same merge or replay again, in a folder that holds its result."""

from dataclasses import replace

from kfds.disk import footage
from kfds.pipeline.core.plan import Plan, Predecessor
from kfds.pipeline.core.stored import Stored
from kfds.pipeline.core.tasks import StoredSample, for_workers
from kfds.pipeline.output.damage import missing_or_cut
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.sameness import check_same
from kfds.store.header import MANIFEST
from kfds.store.manifest import Manifest


def with_predecessor(plan: Plan, output: Output) -> Plan:
    """Refuses any other dataset."""
    if output.size(MANIFEST) is None:
        return plan
    manifest = Manifest(output.location)
    header = manifest.header
    check_same(output, header, plan.header, "a dataset")
    samples = [StoredSample.of(row, manifest.folder) for row in manifest.with_dropped()]
    # A merge only records the failures of its parts, and cannot try them again.
    inherited = set(plan.header.failures)
    failures = [failure for failure in header.failures if failure not in inherited]
    stored = Stored.by_key(samples, failures, {task.entry.key for task in plan.tasks})
    locations = {task.entry.source: task.location for task in for_workers(plan.tasks)}
    stored = replace(stored, stamps={name: footage.stamp(at) for name, at in locations.items()})
    lost = missing_or_cut(manifest.folder, header)
    return replace(plan, predecessor=Predecessor(header, stored.without_shards(lost)))
