"""A plan from a manifest: the same clips, shards and keyframes, with no selection to do."""

from collections import defaultdict

import msgspec

from kfds.common.text import plural, some
from kfds.errors import InputError
from kfds.options.building import Settings
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.plan import Plan, ShardPlan, assign_shards, digest
from kfds.pipeline.core.tasks import Entry, Replay, Task
from kfds.pipeline.output.folder import SHARD_NAME
from kfds.sources.fetching.gather import Access
from kfds.sources.finding.locate import locate
from kfds.store.header import Totals
from kfds.store.manifest import Manifest


def plan_replay(
    manifest: Manifest, settings: Settings, versions: dict[str, str], access: Access
) -> Plan:
    old = manifest.header
    hashes = manifest.source_hashes()
    located = locate(old.origin.recipe, hashes, access)
    if located.different:
        raise InputError(
            f"{plural(len(located.different), 'source')} in {located.root} must have the "
            f"manifest's SHA-256, and differ: {some(located.different, 20)}."
        )
    if located.absent and not (access.partial and located.found):
        raise InputError(
            f"{len(located.absent):,} of the manifest's {plural(len(hashes), 'source')} are absent "
            f"from {located.root} ({some(located.absent)}): add them, or pass --partial."
        )
    hasher = PixelHasher(settings, None, {})
    by_shard: dict[str | None, list[Task]] = defaultdict(list)
    for row in manifest:
        if location := located.found.get(row.source):
            row.parsed_metadata()  # refuses damage now, before any work
            pixel_hash = hasher.stored_anew(row.pixel_hash)
            by_shard[row.shard].append(
                Replay(Entry.of(row), location, row.fps, pixel_hash, row.packed())
            )
    tasks = [task for members in by_shard.values() for task in members]
    absent = len(manifest) - len(tasks)
    header = msgspec.structs.replace(
        old,
        versions=versions,
        settings=settings,
        origin=msgspec.structs.replace(old.origin, absent_clips=old.origin.absent_clips + absent),
        totals=Totals(),
        shards=[],
        failures=[],
        dropped=[
            msgspec.structs.replace(row, pixel_hash=hasher.stored_anew(row.pixel_hash))
            for row in old.dropped
        ],
        column_sha256={},
        sha256="",
    )
    keeps_shards = settings.shard_size == old.settings.shard_size and all(
        path and SHARD_NAME.fullmatch(path.removeprefix("shards/")) for path in by_shard
    )
    if keeps_shards:
        shards = [_shard(path or "", members) for path, members in by_shard.items()]
    else:
        shards = assign_shards(tasks, settings.shard_size, settings.seed)
    if absent:
        header.plan = digest(shards, header.class_names)
    return Plan(header, shards)


def _shard(path: str, tasks: list[Task]) -> ShardPlan:
    splits = tasks[0].entry.splits
    if any(task.entry.splits != splits for task in tasks):
        raise InputError(f"The manifest is damaged: {path} holds clips of different splits.")
    return ShardPlan(path.removeprefix("shards/").removesuffix(".tar"), splits, tasks)
