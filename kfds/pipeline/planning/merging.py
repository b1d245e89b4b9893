"""A plan that copies several datasets into one, if they can be one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from kfds.clips.clip import Splits
from kfds.clips.keys import make_key
from kfds.clips.names import folded, footage_name, group_identity, normal
from kfds.common.queries import QUERY
from kfds.common.text import plural, some
from kfds.disk.identity import is_sampled
from kfds.errors import InputError
from kfds.options.base import declared
from kfds.options.building import Settings, StoredOptions
from kfds.pipeline.core.plan import Plan, assign_shards, digest
from kfds.pipeline.core.tasks import Copy, Entry, StoredSample
from kfds.splits.leaks import Claim, clashes
from kfds.store.header import SPLITS, Header, Origin, Totals
from kfds.store.manifest import Manifest
from kfds.store.row import LabelledTime, Row
from kfds.store.verify import is_whole
from kfds.version import __version__

# A dataset has one way from a video to its frames, which a replay and `predict` follow.
MUST_AGREE = (
    *("format", "method", "params", "budget", "method_digest"),
    *("size", "quality", "decoder", "scan_fps", "snap", "anonymize", "fold"),
    *("per_video", "clip_stride", "shots", "skip", "crop"),
)


def plan_merge(manifests: list[Manifest], shard_size: int | None) -> Plan:
    headers = [manifest.header for manifest in manifests]
    _check_alike(manifests)
    parts = [list(manifest.with_dropped()) for manifest in manifests]
    _check_no_repeats(parts)
    _check_no_leaks(parts)
    _check_labelled_alike(manifests, parts)
    for manifest in manifests:
        _check_intact(manifest)
    spelled: dict[str, str] = {}
    for name in (name for header in headers for name in header.class_names):
        spelled.setdefault(folded(name), name)
    labels = {name: label for label, name in enumerate(spelled)}
    renamed = _part_namesakes(parts)
    copies = []
    has_several = any(header.totals.several_labels for header in headers)
    for manifest, rows in zip(manifests, parts, strict=True):
        numbers = [labels[folded(name)] for name in manifest.header.class_names]
        for row in rows:
            if has_several:
                _renumber(row, numbers)
            row.label = labels.get(folded(row.class_name), -1)
            row.class_name = spelled.get(folded(row.class_name), "")
            copies.append(Copy(Entry.of(row), StoredSample.of(row, manifest.folder)))
    settings = _common_settings(headers, shard_size)
    shards = assign_shards(copies, settings.shard_size, settings.seed)
    contents = [header.sha256 for header in headers]
    header = Header(
        versions=headers[0].versions | {"kfds": __version__},
        origin=_origin(headers),
        settings=settings,
        class_names=list(spelled.values()),
        folds=headers[0].folds,
        plan=digest(shards, [*spelled.values(), *contents]),
        totals=Totals(source_bytes=sum(header.totals.source_bytes for header in headers)),
        failures=[failure for header in headers for failure in header.failures],
        joined=[
            new_names.get(group, group)
            for header, new_names in zip(headers, renamed, strict=True)
            for group in header.joined
        ],
    )
    if count := sum(map(len, renamed)):
        header.notes.append(
            f"{plural(count, 'source')} had another's name, and got a number before it"
        )
    if settings.source_fps is None and any(part.settings.source_fps for part in headers):
        header.notes.append("its parts differ in --source-fps; each clip keeps its own times")
    header.record_fit(headers[0])
    header.parts = {key: part for other in headers for key, part in other.parts.items()}
    if _cannot_tell_copies(manifests):
        header.notes.append(
            "an earlier kfds hashed some parts' large files whole, so a video that is also in a "
            "newer part shows only by its name"
        )
    return Plan(header, shards)


def _renumber(row: Row, numbers: list[int]) -> None:
    labels, segments, frame_labels = row.all_labels()
    row.labels = sorted(numbers[label] for label in labels)
    row.segments = [LabelledTime(s.start, s.end, numbers[s.label]) for s in segments]
    row.frame_labels = [sorted(numbers[label] for label in found) for found in frame_labels]


def _check_alike(manifests: list[Manifest]) -> None:
    def facts(header: Header) -> dict[str, object]:
        settings = {name: getattr(header.settings, name) for name in MUST_AGREE}
        if header.settings.per_video:  # `predict` cuts the same windows
            settings["clip_seconds"] = header.settings.clip_seconds
        return settings | {"number of folds": header.folds, "fitted values": header.fits}

    first = facts(manifests[0].header)
    for manifest in manifests[1:]:
        for name, value in facts(manifest.header).items():
            if value != first[name]:
                values = f" ({first[name]} and {value})" if len(str(value)) < 60 else ""
                raise InputError(
                    f"{manifests[0].folder} and {manifest.folder} differ in their {name}{values}: "
                    "build them alike, and merge them then."
                )


def _check_no_repeats(parts: list[list[Row]]) -> None:
    holders: dict[object, int] = {}
    twice = [
        row.source
        for number, rows in enumerate(parts)
        for row in rows
        if holders.setdefault(_footage_of(row), number) != number
    ]
    if twice:
        sources = some(list(dict.fromkeys(twice)))
        raise InputError(f"The datasets hold {plural(len(twice), 'clip')} twice: {sources}.")


def _footage_of(row: Row) -> object:
    query = str(row.parsed_metadata().get(QUERY))
    return row.source_sha256, row.start_frame, row.num_frames, row.region, query


def _cannot_tell_copies(manifests: list[Manifest]) -> bool:
    """A large file has one hash in an earlier kfds's dataset, and another in a new one."""
    hashes = (sha256 for manifest in manifests for sha256 in manifest.source_hashes().values())
    has_earlier = not all(manifest.header.settings.sampled_hashes for manifest in manifests)
    return has_earlier and any(map(is_sampled, hashes))


def _check_no_leaks(parts: list[list[Row]]) -> None:
    """What one dataset holds by itself is its maker's choice; only what merging adds is refused."""
    spellings = defaultdict(set)  # x.avi and x.mp4 are one video; two datasets' x.mp4 need not be
    for row in chain(*parts):
        # The same goes for one name with hashes of two kinds, which cannot be compared.
        spellings[footage_name(row.source)].add((folded(row.source), is_sampled(row.source_sha256)))
    converted = {name for name, sources in spellings.items() if len(sources) > 1}
    crossing: dict[str, None] = {}
    earlier: dict[tuple[int, str], list[Claim[str]]] = defaultdict(list)  # by fold and split
    for rows in parts:
        sides: dict[tuple[int, str], list[Claim[str]]] = defaultdict(list)
        sources = {normal(row.source) for row in rows}
        for row in rows:
            claims = list(_claims(row, sources, converted))
            for fold, split in enumerate(row.splits):
                if split != "unused":
                    sides[fold, split] += claims
        for (fold, split), claims in sides.items():
            others = chain(*(earlier[fold, other] for other in SPLITS if other != split))
            crossing |= dict.fromkeys(claim.owner for claim, _ in clashes(claims, others))
        for side, claims in sides.items():
            earlier[side] += claims
    if crossing:
        raise InputError(
            f"Merged, {plural(len(crossing), 'group')} would be on both sides of a split: "
            f"{some([*crossing])}. Keep each in one split, and build again. For people who are "
            "meant to be on both sides, build with --columns group=. If x.mp4 and x.mkv are "
            "different videos, rename one."
        )


def _claims(row: Row, sources: set[str], converted: set[str]) -> Iterator[Claim[str]]:
    yield Claim(row.source, row.source_sha256)
    if row.checksums:  # a remux has another hash, and the same stored frames
        yield Claim(row.source, row.checksums)
    if footage_name(row.source) in converted:
        yield Claim(row.source, ("conversion", footage_name(row.source)))
    if row.group not in sources:  # a manifest has a source's path where there is no group
        yield Claim(row.group, ("group", group_identity(row.group)))


def _check_labelled_alike(manifests: list[Manifest], parts: list[list[Row]]) -> None:
    with_labels: dict[Splits, str] = {}  # the first dataset that has such clips
    without: dict[Splits, str] = {}
    for manifest, rows in zip(manifests, parts, strict=True):
        for row in rows:
            (with_labels if row.label >= 0 else without).setdefault(row.splits, manifest.folder)
    for splits, folder in without.items():
        if with_labels.get(splits, folder) != folder and "unused" not in splits:
            raise InputError(
                f"{folder} has {splits[0]} clips without labels, and {with_labels[splits]} has "
                "labelled ones."
            )


def _check_intact(manifest: Manifest) -> None:
    """A copy gets a new hash, which would hide the damage."""
    shards = manifest.header.shards
    if not manifest.is_intact() or not all(
        is_whole(manifest.folder, s, hashed=True) for s in shards
    ):
        raise InputError(f"{manifest.folder} is damaged, or lacks shards: see kfds verify.")


def _part_namesakes(parts: list[list[Row]]) -> list[dict[str, str]]:
    """Two datasets' cat/1.mp4 may be different videos. Gives each dataset's new names."""
    hashes: dict[str, str] = {}
    keys: set[str] = set()
    renamed: list[dict[str, str]] = []
    for number, rows in enumerate(parts, 1):
        new_names: dict[str, str] = {}
        for row in rows:
            source = row.source
            while hashes.setdefault(source, row.source_sha256) != row.source_sha256:
                source = new_names[normal(row.source)] = f"{number}/{source}"
            if row.parent and source != row.source:
                row.parent = make_key(f"{row.parent}/{source}")
            row.source = source
            while row.key in keys:
                row.key = make_key(f"{row.key}/{row.source}")
            keys.add(row.key)
        for row in rows:
            row.group = new_names.get(row.group, row.group)
        renamed.append(new_names)
    return renamed


def _common_settings(headers: list[Header], shard_size: int | None) -> Settings:
    first = headers[0].settings
    differing: dict[str, Any] = {
        option.name: option.default
        for option in declared(StoredOptions)
        if any(getattr(h.settings, option.name) != getattr(first, option.name) for h in headers)
    }
    rates = {header.settings.source_fps for header in headers} - {None}
    if len(rates) == 1:  # a dataset that states none had no need of it
        differing["source_fps"] = rates.pop()
    if shard_size:
        differing["shard_size"] = shard_size
    sampled = all(header.settings.sampled_hashes for header in headers)
    crops_by_row = any(header.settings.crops_by_row for header in headers)
    return replace(first, sampled_hashes=sampled, crops_by_row=crops_by_row, **differing)


def _origin(headers: list[Header]) -> Origin:
    origins = [header.origin for header in headers]

    def together(texts: Iterable[str], glue: str = " ") -> str:
        return glue.join(dict.fromkeys(filter(None, texts)))

    terms = [origin.terms for origin in origins]
    if any(terms) and not all(terms):
        terms.append("The other videos' own terms apply too.")
    return Origin(
        recipe="merged",
        title=together((origin.name for origin in origins), " + "),
        terms=together(terms),
        citation=together(origin.citation for origin in origins),
        absent_clips=sum(origin.absent_clips for origin in origins),
        merged=len(origins),
    )
