"""From the shards' checkpoints to the card, the list of failures and, last, the manifest."""

from collections.abc import Iterator, Mapping

from kfds.common.text import csv_bytes, some
from kfds.errors import BuildError, InputError
from kfds.pipeline.core.plan import Plan, ShardPlan
from kfds.pipeline.core.tasks import Copy
from kfds.pipeline.core.timeline import Timeline
from kfds.pipeline.output.checkpoints import (
    SUFFIX,
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
    staged_name,
)
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.receipts import leave_receipt
from kfds.pipeline.output.resume import has_checkpoints
from kfds.pipeline.output.totals import totalled
from kfds.sources.private import Names
from kfds.store.card import UNFINISHED, card
from kfds.store.header import FAILURES, MANIFEST, REPLACING, REPORT, Header
from kfds.store.manifest import Manifest, write_manifest
from kfds.store.row import Row


def finish(output: Output, plan: Plan, timelines: Mapping[str, Timeline]) -> Header:
    results = Results(output, plan)
    header, stamps = totalled(plan.header, map(results.of, plan.shards), timelines)
    replacing = output.size(MANIFEST) is not None
    with output.scratch() as scratch:
        if not header.totals.clips:
            if not replacing:
                output.write(FAILURES, _failures_table(header), scratch)
            output.clear_work("*" if replacing else f"*{SUFFIX}")  # the next try may differ
            reasons = [f"{failure.source}: {failure.reason}" for failure in header.failures]
            reasons += [f"{row.source}: dropped: {row.note}" for row in header.dropped]
            raise BuildError(f"No clip could be built ({some(reasons, 3)}).")
        if replacing:
            output.write(REPLACING, b"\n", scratch)
            output.remove(REPORT)
        # An update's shards have new names, so its manifest can take the old one's place at once.
        if replacing and not plan.is_update:
            _withdraw_manifest(output, results, scratch)
        for shard in plan.shards:
            if not shard.kept and output.size(staged_name(shard.path)) is not None:
                output.move(staged_name(shard.path), shard.path)
        if not plan.is_update:
            output.remove_shards_except({shard.path for shard in header.shards})
        _describe(output, header, scratch)
        with output.create(MANIFEST, scratch) as file:
            write_manifest(file, header, results.rows)
    _clear_leftovers(output, header)
    leave_receipt(header, stamps)
    return header


class Results:
    """What came of each shard, read anew for each pass so that rows are never all in memory."""

    def __init__(self, output: Output, plan: Plan) -> None:
        self.output, self.shards, predecessor = output, plan.shards, plan.predecessor
        self.old_shards = {s.path: s for s in predecessor.header.shards} if predecessor else {}
        self.stamps = predecessor.stored.stamps if predecessor else {}

    def of(self, shard: ShardPlan) -> Checkpoint:
        copies = [task for task in shard.tasks if isinstance(task, Copy)]
        if shard.kept:
            results = Checkpoint(self.old_shards.get(shard.path), [copy.row() for copy in copies])
        else:
            results = load_checkpoint(self.output, shard) if shard.tasks else Checkpoint()
        results.failures += shard.failures
        sources = self.stamps.keys() & {copy.entry.source for copy in copies}
        results.stamps = {source: self.stamps[source] for source in sources} | results.stamps
        return results

    def rows(self) -> Iterator[Row]:
        return (row for shard in self.shards for row in self.of(shard).rows if not row.is_dropped)


def _withdraw_manifest(output: Output, results: Results, scratch: str) -> None:
    """Before any shard changes under its name, so that no reader is misled."""
    for shard in results.shards:
        if shard.kept:  # without the manifest, a rerun would not know it
            save_checkpoint(output, shard, results.of(shard), scratch)
    output.write_card(UNFINISHED, scratch)
    output.remove(MANIFEST)


def tidy(output: Output, header: Header, is_work_for_it: bool) -> None:
    """For a dataset that is right as it is: undo or complete what a build left half done."""
    if output.size(REPLACING) is not None:
        with output.scratch() as scratch:
            _describe(output, header, scratch)
        _clear_leftovers(output, header)
    elif is_work_for_it or not has_checkpoints(output):  # else an --overwrite is to be continued
        output.clear_work()


def _describe(output: Output, header: Header, scratch: str) -> None:
    output.write(FAILURES, _failures_table(header), scratch)
    output.write_card(card(header), scratch)


def _clear_leftovers(output: Output, header: Header) -> None:
    output.remove_shards_except({shard.path for shard in header.shards})
    output.clear_work()
    output.remove(REPLACING)


def _failures_table(header: Header) -> bytes:
    lines = [(failure.source, failure.clip, failure.reason) for failure in header.failures]
    return csv_bytes([("source", "clip", "reason"), *lines]) if lines else b""


def refuse_names_in_edits(output: Output) -> None:
    """Edits of the card are kept, so they must not hold what --anonymize is to remove."""
    old = output.header()
    if old is None or old.settings.anonymize or not (edits := output.card_edits().text):
        return
    manifest = Manifest(output.location)
    sources = manifest.column("source")
    sources += [failure.source for failure in old.failures] + [row.source for row in old.dropped]
    if name := Names(sources, manifest.column("group"), old.class_names).first_in(edits):
        raise InputError(
            f"The card in {output.location} has been edited, and names {name}: remove such "
            "lines, and then anonymize."
        )
