"""From the shards' checkpoints to the card, the list of failures and, last, the manifest."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from kfds.common.text import csv_bytes, some
from kfds.disk.locations import Stamp
from kfds.errors import BuildError, InputError
from kfds.pipeline.output.checkpoints import SUFFIX, load_checkpoint, staged_name
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.receipts import leave_receipt
from kfds.pipeline.plan import Plan
from kfds.sources.private import Names
from kfds.store.card import card, unfinished_card
from kfds.store.card_edits import as_worded_in, with_edits
from kfds.store.header import (
    CARD,
    FAILURES,
    MANIFEST,
    OLD_CARD,
    PART_KEY_LENGTH,
    REPORT,
    Header,
    Totals,
    count_splits,
)
from kfds.store.manifest import Manifest, write_manifest
from kfds.store.row import ASSUMED_RATE, Row
from kfds.version import __version__

EVENTS = {  # by the column that marks them
    "cut_short": "end early, where their source ends",
    "damaged": "come from damaged sources",
    "rate_assumed": f"are {ASSUMED_RATE}",
}


def finish(output: Output, plan: Plan) -> Header:
    header, stamps = _total(output, plan)

    def rows() -> Iterator[Row]:
        for shard in plan.shards:
            yield from load_checkpoint(output, shard).rows

    replacing = output.size(MANIFEST) is not None
    with output.scratch() as scratch:
        if not header.totals.clips:
            if not replacing:
                output.write(FAILURES, _failures_table(header), scratch)
            output.clear_work("*" if replacing else f"*{SUFFIX}")  # the next try may differ
            reasons = some([f"{own.source}: {own.reason}" for own in header.failures], 3)
            raise BuildError(f"No clip could be built ({reasons}).")
        if replacing:
            output.write(OLD_CARD, msgspec.msgpack.encode(_made_and_edited(output)), scratch)
            output.remove(REPORT)
        # An update's shards have new names, so its manifest can take the old one's place at once.
        if replacing and not plan.updates:
            output.remove(MANIFEST)  # first, so that no reader is misled
            output.write(CARD, unfinished_card(), scratch)
        for shard in header.shards:
            if output.size(staged_name(shard.path)) is not None:
                output.move(staged_name(shard.path), shard.path)
        if not plan.updates:
            output.remove_shards_except({shard.path for shard in header.shards})
        output.write(FAILURES, _failures_table(header), scratch)
        output.write(CARD, _card(output, header), scratch)
        with output.create(MANIFEST, scratch) as file:
            write_manifest(file, header, rows)
    _clear_leftovers(output, header)
    leave_receipt(header, stamps)
    return header


def tidy(output: Output, header: Header) -> None:
    """For a dataset that is right as it is: undo or complete what an update left half done."""
    if output.size(OLD_CARD) is not None:
        with output.scratch() as scratch:
            output.write(CARD, _card(output, header), scratch)
            output.write(FAILURES, _failures_table(header), scratch)
        _clear_leftovers(output, header)


def _clear_leftovers(output: Output, header: Header) -> None:
    output.remove_shards_except({shard.path for shard in header.shards})
    output.clear_work()
    output.remove(OLD_CARD)


def _failures_table(header: Header) -> bytes:
    lines = [(failure.source, failure.clip, failure.reason) for failure in header.failures]
    return csv_bytes([("source", "clip", "reason"), *lines]) if lines else b""


def refuse_names_in_edits(output: Output, header: Header) -> None:
    """Edits of the card are kept, so they must not hold what --anonymize is to remove."""
    old = output.header()
    if old is None or old.settings.anonymize:
        return
    fresh = card(header)
    kept = set(with_edits(fresh, *_made_and_edited(output)).splitlines()) - set(fresh.splitlines())
    if kept:
        manifest = Manifest(output.location)
        sources = [*manifest.column("source"), *(failure.source for failure in old.failures)]
        names = Names(sources, manifest.column("group"), old.class_names)
        if name := names.first_in(b"\n".join(sorted(kept)).decode(errors="replace")):
            raise InputError(
                f"The card in {output.location} has been edited, and names {name}: remove such "
                "lines, and then anonymize."
            )


def _made_and_edited(output: Output) -> tuple[bytes, bytes]:
    """The card of the dataset that is being replaced: as kfds wrote it, and as it is."""
    if output.size(OLD_CARD) is not None:  # saved by an earlier try, which may have replaced it
        return msgspec.msgpack.decode(output.read(OLD_CARD), type=tuple[bytes, bytes])
    old = output.header()
    if old is None or output.size(CARD) is None:  # --overwrite may be replacing a damaged one
        return b"", b""
    edited = output.read(CARD)
    same_wording = old.versions.get("kfds") == __version__
    return card(old) if same_wording else as_worded_in(edited, card(old)), edited


def _card(output: Output, header: Header) -> bytes:
    if output.size(OLD_CARD) is None:
        return card(header)
    return with_edits(card(header), *_made_and_edited(output))


def _total(output: Output, plan: Plan) -> tuple[Header, dict[str, Stamp]]:
    totals, stamps = Totals(source_bytes=plan.header.totals.source_bytes), dict(plan.stamps)
    header = msgspec.structs.replace(
        plan.header, totals=totals, shards=[], failures=[*plan.header.failures]
    )
    fields: dict[str, None] = {}
    built: set[str] = set()
    by_splits: Counter[tuple[str, ...]] = Counter()
    by_class: dict[str, Counter[str]] = defaultdict(Counter)
    events: Counter[str] = Counter()
    first_seen: dict[str, tuple[str, tuple[str, ...]]] = {}  # by hash: source and splits
    copies = set()
    for shard in plan.shards:
        checkpoint = load_checkpoint(output, shard)
        header.shards += [checkpoint.shard] if checkpoint.shard else []
        failures = sorted(checkpoint.failures, key=lambda f: (f.source, f.planned_key))
        header.failures += [msgspec.structs.replace(own, splits=shard.splits) for own in failures]
        stamps |= checkpoint.stamps
        parts = {clip.source: clip.part for clip in shard.clips if clip.part}
        for row in checkpoint.rows:
            if row.source in parts:
                header.parts[row.source_sha256[:PART_KEY_LENGTH]] = parts[row.source]
            by_splits[shard.splits] += 1
            by_class[row.class_name][shard.splits[0]] += 1
            totals.keyframes += len(row.frame_indices)
            totals.frames += row.num_frames
            built.add(row.source)
            if row.metadata != "{}":
                fields |= dict.fromkeys(row.parsed_metadata())
            events.update(event for column, event in EVENTS.items() if getattr(row, column))
            source, splits = first_seen.setdefault(row.source_sha256, (row.source, shard.splits))
            if source != row.source and splits != shard.splits:
                copies.add(f"{source} = {row.source}")
    totals.clips = by_splits.total()
    totals.source_bytes += sum(stamps[source].size for source in built & stamps.keys())
    totals.metadata_fields = sorted(fields)
    totals.splits = count_splits(header.folds, by_splits)
    totals.classes = [dict(by_class[name]) for name in header.class_names]
    if header.settings.anonymize:  # a folder's failure may name its images
        header.failures = [
            msgspec.structs.replace(own, reason=re.sub(r"images \(.*\)", "images", own.reason))
            for own in header.failures
        ]
    notes = [f"clips that {event}: {events[event]:,}" for event in EVENTS.values() if events[event]]
    if copies:
        notes.append(f"identical files in different splits: {some(sorted(copies))}")
    header.notes = list(dict.fromkeys([*header.notes, *notes]))  # a replay comes with them
    return header, stamps
