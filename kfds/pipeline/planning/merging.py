"""A plan that copies several datasets into one, if they can be one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from kfds.clips.keys import make_key
from kfds.clips.names import folded, footage_name, group_identity, normal
from kfds.common.text import plural, some
from kfds.errors import InputError
from kfds.options.base import declared
from kfds.options.building import Settings, StoredOptions
from kfds.pipeline.plan import Plan, assign_shards, digest, stored_clip
from kfds.store.header import Header, Origin, Totals
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.store.verify import is_whole
from kfds.version import __version__

# A dataset has one way from a video to its frames, which a replay and `predict` follow.
MUST_AGREE = (
    *("format", "method", "params", "budget", "method_digest"),
    *("size", "quality", "decoder", "scan_fps", "anonymize", "fold"),
)


def plan_merge(manifests: list[Manifest], shard_size: int | None) -> Plan:
    headers = [manifest.header for manifest in manifests]
    _check_alike(manifests)
    parts = [list(manifest) for manifest in manifests]
    _check_apart(manifests, parts)
    for manifest in manifests:
        _check_intact(manifest)
    spelled: dict[str, str] = {}
    for name in (name for header in headers for name in header.class_names):
        spelled.setdefault(folded(name), name)
    labels = {name: label for label, name in enumerate(spelled)}
    renamed = _part_namesakes(parts)
    clips = []
    for manifest, rows in zip(manifests, parts, strict=True):
        for row in rows:
            row.label = labels.get(folded(row.class_name), -1)
            row.class_name = spelled.get(folded(row.class_name), "")
            clips.append(stored_clip(row, manifest.folder))
    settings = _common_settings(headers, shard_size)
    shards = assign_shards(clips, settings.shard_size, settings.seed)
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
            own.get(group, group)
            for h, own in zip(headers, renamed, strict=True)
            for group in h.joined
        ],
    )
    if count := sum(map(len, renamed)):
        header.notes.append(
            f"{plural(count, 'source')} had another's name, and got a number before it"
        )
    if settings.source_fps is None and any(part.settings.source_fps for part in headers):
        header.notes.append("its parts differ in --source-fps; each clip keeps its own times")
    header.record_fit(headers[0])
    header.parts = {key: part for own in headers for key, part in own.parts.items()}
    return Plan(header, shards)


def _check_alike(manifests: list[Manifest]) -> None:
    def facts(header: Header) -> dict[str, object]:
        own = {name: getattr(header.settings, name) for name in MUST_AGREE}
        return own | {"number of folds": header.folds, "fitted values": header.fits}

    first = facts(manifests[0].header)
    for manifest in manifests[1:]:
        for name, value in facts(manifest.header).items():
            if value != first[name]:
                values = f" ({first[name]} and {value})" if len(str(value)) < 60 else ""
                raise InputError(
                    f"{manifests[0].folder} and {manifest.folder} differ in their {name}{values}: "
                    "build them alike, and merge them then."
                )


def _check_apart(manifests: list[Manifest], parts: list[list[Row]]) -> None:
    """What one dataset holds by itself is its maker's choice; only what merging adds is refused."""
    clips: dict[tuple[str, int, int], int] = {}
    sides: dict[tuple[str, int], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    labelled: dict[tuple[str, ...], dict[bool, int]] = defaultdict(dict)
    twice, crossing = list[str](), dict[str, None]()
    spellings = defaultdict(set)  # x.avi and x.mp4 are one video; two datasets' x.mp4 need not be
    for row in chain(*parts):
        spellings[footage_name(row.source)].add(folded(row.source))
    for number, rows in enumerate(parts):
        sources = {normal(row.source) for row in rows}
        for row in rows:
            if (
                clips.setdefault((row.source_sha256, row.start_frame, row.num_frames), number)
                != number
            ):
                twice.append(row.source)
            labelled[row.splits].setdefault(row.label >= 0, number)
            # A group that is a file's name means that file, which is known by its hash.
            named = (
                {} if row.group in sources else {f"group {group_identity(row.group)}": row.group}
            )
            identities = [row.source_sha256]
            if row.checksums:  # a remux has another hash, and the same stored frames
                identities.append(row.checksums.hex())
            if len(spellings[footage := footage_name(row.source)]) > 1:
                identities.append(f"conversion {footage}")
            for identity, name in (dict.fromkeys(identities, row.source) | named).items():
                for fold, split in _used(row):
                    own = sides[identity, fold]
                    own[split].add(number)
                    if any(other != split and them - {number} for other, them in own.items()):
                        crossing[name] = None
    if twice:
        raise InputError(f"The datasets hold {plural(len(twice), 'clip')} twice: {some(twice)}.")
    if crossing:
        raise InputError(
            f"Merged, {plural(len(crossing), 'group')} would be on both sides of a split: "
            f"{some([*crossing])}. Keep each in one split, and build again. For people who are "
            "meant to be on both sides, build with --columns group=. If x.mp4 and x.mkv are "
            "different videos, rename one."
        )
    for splits, holders in labelled.items():
        if len(set(holders.values())) > 1 and "unused" not in splits:
            raise InputError(
                f"{manifests[holders[False]].folder} has {splits[0]} clips without labels, and "
                f"{manifests[holders[True]].folder} has labelled ones."
            )


def _used(row: Row) -> Iterator[tuple[int, str]]:
    return ((fold, split) for fold, split in enumerate(row.splits) if split != "unused")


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
        own: dict[str, str] = {}
        for row in rows:
            source = row.source
            while hashes.setdefault(source, row.source_sha256) != row.source_sha256:
                source = own[normal(row.source)] = f"{number}/{source}"
            row.source = source
            while row.key in keys:
                row.key = make_key(f"{row.key}/{row.source}")
            keys.add(row.key)
        for row in rows:
            row.group = own.get(row.group, row.group)
        renamed.append(own)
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
    return replace(first, **differing)


def _origin(headers: list[Header]) -> Origin:
    origins = [header.origin for header in headers]

    def together(texts: Iterator[str], glue: str = " ") -> str:
        return glue.join(dict.fromkeys(filter(None, texts)))

    unstated = any(own.terms for own in origins) and not all(own.terms for own in origins)
    return Origin(
        recipe="merged",
        title=together((own.title or own.recipe for own in origins), " + "),
        terms=together(own.terms for own in origins)
        + " The other videos' own terms apply too." * unstated,
        citation=together(own.citation for own in origins),
        absent_clips=sum(own.absent_clips for own in origins),
        merged=len(origins),
    )
