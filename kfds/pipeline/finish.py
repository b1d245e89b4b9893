"""From the shards' records to the card, the list of failures and, last, the manifest."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from kfds.errors import BuildError
from kfds.locations import Stamp
from kfds.pipeline.output import Output
from kfds.pipeline.plan import Plan
from kfds.pipeline.records import SUFFIX, load_record
from kfds.pipeline.resume import leave_receipt
from kfds.store.card import card
from kfds.store.header import CARD, FAILURES, MANIFEST, Header, Totals, count_splits
from kfds.store.manifest import write_manifest
from kfds.store.row import Row
from kfds.text import csv_bytes, some

ROW_REMARKS = {
    "cut short": "end early, where their source ends",
    "kept although": "come from damaged sources",
}


def finish(output: Output, plan: Plan) -> Header:
    header, stamps = _total(output, plan)

    def rows() -> Iterator[Row]:
        for shard in plan.shards:
            yield from load_record(output, shard).rows

    with output.scratch() as scratch:
        lines = [("source", "clip", "reason"), *map(msgspec.structs.astuple, header.failures)]
        output.write(FAILURES, csv_bytes(lines) if header.failures else b"", scratch)
        if header.totals.clips:
            output.write(CARD, card(header), scratch)
            with output.create(MANIFEST, scratch) as file:
                write_manifest(file, header, rows)
    if not header.totals.clips:
        output.clear_work(f"*{SUFFIX}")  # so that the next try may change any setting
        reasons = some([f"{failure.source}: {failure.reason}" for failure in header.failures], 3)
        raise BuildError(f"No clip could be built ({reasons}).")
    output.clear_work()
    leave_receipt(header, stamps)
    return header


def _total(output: Output, plan: Plan) -> tuple[Header, dict[str, Stamp]]:
    totals = Totals()
    header = msgspec.structs.replace(plan.header, totals=totals, shards=[], failures=[])
    stamps: dict[str, Stamp] = {}
    built: set[str] = set()
    by_splits: Counter[tuple[str, ...]] = Counter()
    remarks: Counter[str] = Counter()
    first_seen: dict[str, tuple[str, tuple[str, ...]]] = {}  # by hash: source and splits
    copies = set()
    for shard in plan.shards:
        record = load_record(output, shard)
        header.shards += [record.shard] if record.shard else []
        header.failures += sorted(record.failures, key=msgspec.structs.astuple)
        stamps |= record.stamps
        for row in record.rows:
            by_splits[shard.splits] += 1
            totals.keyframes += len(row.frame_indices)
            totals.frames += row.num_frames
            built.add(row.source)
            remarks.update(mark for mark in ROW_REMARKS if mark in row.note)
            source, splits = first_seen.setdefault(row.source_sha256, (row.source, shard.splits))
            if source != row.source and splits != shard.splits:
                copies.add(f"{source} = {row.source}")
    totals.clips = by_splits.total()
    totals.source_bytes = sum(stamps[source].size for source in built)
    totals.splits = count_splits(header.folds, by_splits)
    notes = [
        f"clips that {ROW_REMARKS[mark]}: {count:,}" for mark, count in sorted(remarks.items())
    ]
    if copies:
        notes.append(f"identical files in different splits: {some(sorted(copies))}")
    header.notes = list(dict.fromkeys([*header.notes, *notes]))  # a replay comes with them
    return header, stamps
