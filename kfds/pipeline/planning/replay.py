"""A plan from a manifest: the same clips, shards and keyframes, with no selection to do."""

from collections import defaultdict

import msgspec

from kfds.clips.clip import Clip
from kfds.common.text import plural, some
from kfds.errors import InputError
from kfds.options.building import Settings
from kfds.pipeline.output.folder import OWN_SHARD
from kfds.pipeline.plan import Plan, ShardPlan, assign_shards, by_source, digest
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
    by_shard: dict[str | None, list[Clip]] = defaultdict(list)
    for row in manifest:
        if row.source in located.found:
            row.parsed_metadata()
            by_shard[row.shard].append(
                Clip(
                    name=row.source,
                    key=row.key,
                    source=row.source,
                    location=located.found[row.source],
                    label=row.label,
                    group=row.group,
                    splits=row.splits,
                    source_fps=row.fps,
                    replay=row.packed(),
                )
            )
    clips = [clip for own in by_shard.values() for clip in own]
    absent = len(manifest) - len(clips)
    header = msgspec.structs.replace(
        old,
        versions=versions,
        settings=settings,
        origin=msgspec.structs.replace(old.origin, absent_clips=old.origin.absent_clips + absent),
        totals=Totals(),
        shards=[],
        failures=[],
        column_sha256={},
        sha256="",
    )
    keeps_shards = settings.shard_size == old.settings.shard_size and all(
        path and OWN_SHARD.fullmatch(path.removeprefix("shards/")) for path in by_shard
    )
    if keeps_shards:
        shards = [_shard(path or "", own) for path, own in by_shard.items()]
    else:
        shards = assign_shards(clips, settings.shard_size, settings.seed)
    if absent:
        header.plan = digest(shards, header.class_names)
    return Plan(header, shards)


def _shard(path: str, clips: list[Clip]) -> ShardPlan:
    if any(clip.splits != clips[0].splits for clip in clips):
        raise InputError(f"The manifest is damaged: {path} holds clips of different splits.")
    return ShardPlan(path.removeprefix("shards/").removesuffix(".tar"), by_source(clips))
