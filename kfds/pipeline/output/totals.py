"""A finished dataset's header: what its plan says, with what came of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from kfds.clips.clip import Splits
from kfds.common.text import some
from kfds.disk.locations import Stamp
from kfds.pipeline.core.parts import part_of
from kfds.pipeline.core.timeline import Timeline
from kfds.pipeline.output.checkpoints import Checkpoint
from kfds.pipeline.output.picture_totals import PictureTotals
from kfds.splits.leaks import Claim, clashes_between
from kfds.store.header import PART_KEY_LENGTH, Header, Totals, count_splits
from kfds.store.row import ASSUMED_RATE, Row

EVENTS = {  # by the column that marks them
    "cut_short": "end early, where their source ends",
    "damaged": "come from damaged sources",
    "rate_assumed": f"are {ASSUMED_RATE}",
}


def totalled(
    planned: Header, checkpoints: Iterable[Checkpoint], timelines: Mapping[str, Timeline]
) -> tuple[Header, dict[str, Stamp]]:
    """Also gives the stamps of the sources that have samples."""
    totals = Totals(source_bytes=planned.totals.source_bytes)
    shards, failures, dropped = [], [*planned.failures], [*planned.dropped]
    parts, stamps = dict(planned.parts), dict[str, Stamp]()
    fields: set[str] = set()
    by_splits: Counter[Splits] = Counter()
    by_class: dict[int, Counter[str]] = defaultdict(Counter)
    events: Counter[str] = Counter()
    files: dict[Splits, dict[str, str]] = defaultdict(dict)  # each source's hash
    last_rows: dict[str, Row] = {}
    last_kept: dict[str, Row] = {}
    pictures = PictureTotals()
    for row in planned.dropped:
        pictures.add(row)
    for checkpoint in checkpoints:
        if checkpoint.shard:
            shards.append(checkpoint.shard)
        failures += checkpoint.failures
        for row in checkpoint.rows:
            if part := part_of(row.group, row.source, planned.named_parts):
                parts.setdefault(row.source_sha256[:PART_KEY_LENGTH], part)
            if (row.parent or row.key) in timelines:
                for latest in (last_rows,) if row.is_dropped else (last_rows, last_kept):
                    other = latest.get(row.parent or row.key, row)
                    latest[row.parent or row.key] = max(row, other, key=lambda r: r.start_frame)
            pictures.add(row)
            if row.is_dropped:
                dropped.append(row)
                continue
            if row.source in checkpoint.stamps:
                stamps[row.source] = checkpoint.stamps[row.source]
            by_splits[row.splits] += 1
            for label in row.labels or [row.label]:
                by_class[label][row.splits[0]] += 1
            totals.several_labels |= row.labels is not None
            totals.keyframes += len(row.frame_indices)
            totals.frames += row.num_frames
            if row.metadata != "{}":
                fields.update(row.parsed_metadata())
            events.update(event for column, event in EVENTS.items() if getattr(row, column))
            files[row.splits][row.source] = row.source_sha256
    totals.clips = by_splits.total()
    totals.source_bytes += sum(stamp.size for stamp in stamps.values())
    totals.metadata_fields = sorted(fields)
    totals.splits = count_splits(planned.folds, by_splits)
    totals.classes = [dict(by_class[label]) for label in range(len(planned.class_names))]
    notes = [f"clips that {event}: {events[event]:,}" for event in EVENTS.values() if events[event]]
    totals.sizes = [f"{width}×{height}" for (width, height), _ in pictures.sizes.most_common()]
    totals.skipped = dict(sorted(pictures.skipped.items()))
    totals.copies, picture_notes = pictures.summed_up(totals.keyframes)
    notes += picture_notes
    notes += _lost_labels(timelines, last_rows, last_kept)
    header = msgspec.structs.replace(
        planned,
        totals=totals,
        shards=shards,
        parts=parts,
        failures=sorted(failures, key=lambda failure: (failure.source, failure.planned_key)),
        dropped=sorted(dropped, key=lambda row: (row.source, row.start_frame, row.key)),
        # A replay's plan has these notes already.
        notes=list(dict.fromkeys([*planned.notes, *notes, *_identical_files(files.values())])),
    )
    return header, stamps


def _identical_files(sides: Iterable[dict[str, str]]) -> list[str]:
    claims = [[Claim(source, sha256) for source, sha256 in side.items()] for side in sides]
    pairs = ((first.owner, second.owner) for second, first in clashes_between(claims))
    copies = sorted({f"{first} = {second}" for first, second in pairs if first != second})
    return [f"identical files in different splits: {some(copies)}"] if copies else []


def _lost_labels(
    timelines: Mapping[str, Timeline], last_rows: dict[str, Row], last_kept: dict[str, Row]
) -> Iterator[str]:
    """All are by their clips' keys. Late labels may be in another unit, or of another video."""
    late, not_kept = (
        Counter({row.source: timelines[key].count_after(row) for key, row in rows.items()})
        for rows in (last_rows, last_kept)
    )
    for where, counts in ("after their video's end", +late), ("in a short tail", not_kept - late):
        if counts:
            yield f"labels {where}, left out: {counts.total():,} ({some(sorted(counts), 3)})"
