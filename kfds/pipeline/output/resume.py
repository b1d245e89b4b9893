"""What an output folder already holds of a plan, and what is left to do."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby
from typing import Any

import msgspec

from kfds.clips.clip import Clip
from kfds.disk import footage
from kfds.disk.locations import Stamp
from kfds.errors import Occupied
from kfds.pipeline.output.checkpoints import (
    SUFFIX,
    Checkpoint,
    checkpoint_name,
    load_checkpoint,
    save_checkpoint,
    staged_name,
)
from kfds.pipeline.output.folder import Output
from kfds.pipeline.plan import Plan, ShardPlan
from kfds.selection.fingerprint import comparable
from kfds.store.card import unfinished_card
from kfds.store.header import CARD, MANIFEST, OLD_CARD, WORK_FOLDER, Failure, Header
from kfds.store.manifest import Manifest

INTENT = f"{WORK_FOLDER}/build.json"

# Tries sources again, and gives the keys of the clips that still fail.
Retry = Callable[[list[list[Clip]]], set[str]]


def start(output: Output, plan: Plan) -> None:
    """Note which plan the work is for. A finished dataset in the folder stays, until `finish`."""
    with output.scratch() as scratch:
        output.write(INTENT, msgspec.json.encode(plan.header), scratch)
        if output.size(MANIFEST) is None:
            output.write(CARD, unfinished_card(), scratch)


def header_in(output: Output) -> Header | None:
    """Of the folder's unfinished build, else of its dataset."""
    if _has_checkpoints(output):
        return Header.parse(output.read(INTENT))
    return output.header()


def unfinished(output: Output, plan: Plan, overwrite: bool) -> Header | None:
    """How an earlier try at this plan began; None if there is nothing of it to continue."""
    if not _has_checkpoints(output):
        return None
    begun = Header.parse(output.read(INTENT))
    try:
        _check_same(output, begun, plan.header, "an unfinished build")
        if begun.versions != plan.header.versions:
            raise _refusal(output, "an unfinished build by other versions of kfds or its decoder")
    except Occupied:
        if overwrite:
            return None
        raise
    return begun


def continue_unfinished(output: Output, plan: Plan, retry: Retry) -> list[ShardPlan]:
    """The shards still to write."""
    done, replacing = set(output.names(WORK_FOLDER)), output.size(MANIFEST) is not None
    stale, failures = set(), []
    for shard in (shard for shard in plan.shards if not shard.kept):
        checkpoint = None
        if shard.name + SUFFIX in done:
            with suppress(msgspec.DecodeError):  # cut short by a power loss
                checkpoint = load_checkpoint(output, shard)
        if (
            checkpoint is None
            or (replacing and not checkpoint.staged)  # a part of what is to be overwritten
            or not _is_intact(output, checkpoint)
            or checkpoint.stamps != _stamps([shard])
        ):
            stale.add(shard.name)
        else:
            failures += checkpoint.failures
    stale |= _mended(plan, failures, retry)
    return _forget(output, plan, stale)


def continue_finished(
    output: Output, plan: Plan, manifest: Manifest, retry: Retry
) -> list[ShardPlan]:
    """The shards to write again, if any: the missing ones, and those whose failures now build."""
    header = manifest.header
    _check_same(output, header, plan.header, "a dataset")
    stored = {shard.path: shard for shard in header.shards}
    stale = _mended(plan, header.failures, retry)
    stale |= {s.name for s in plan.shards if not _is_intact(output, Checkpoint(stored.get(s.path)))}
    if not stale:
        # Leftovers go, but not the work of an interrupted --overwrite with other settings.
        if unfinished(output, plan, overwrite=True) or not _has_checkpoints(output):
            output.clear_work()
            output.remove(OLD_CARD)
        return []
    if header.versions != plan.header.versions:
        raise _refusal(output, "a dataset by other versions, which these must not add to")
    output.clear_work()
    start(output, plan)
    _unpack_into_checkpoints(output, plan, manifest)
    return _forget(output, plan, stale)


def _stamps(shards: Iterable[ShardPlan]) -> dict[str, Stamp]:
    return {own[0].source: footage.stamp(own[0].location) for s in shards for own in s.to_decode}


def _refusal(output: Output, holds: str) -> Occupied:
    return Occupied(f"{output.location} holds {holds}: pass --overwrite, or another --out.")


def changed_settings(found: Header, wanted: Header) -> list[str]:
    was, now = map(_settings, (found, wanted))
    changes = [f"{name} ({was[name]} to {now[name]})" for name in was if was[name] != now[name]]
    credited = [(own.origin.terms, own.origin.citation) for own in (found, wanted)]
    return changes + ["other terms, or another citation"] * (credited[0] != credited[1])


def _settings(header: Header) -> dict[str, Any]:
    return dict(msgspec.json.decode(msgspec.json.encode(asdict(header.settings))))


def check_settings(
    output: Output, found: Header, wanted: Header, what: str, free: Collection[str] = ()
) -> None:
    """Refuse other settings, apart from the `free` ones."""
    was, now = _settings(found), _settings(wanted)
    now |= {name: was[name] for name in free}
    changes = [f"{name} {was[name]}, not {now[name]}" for name in was if was[name] != now[name]]
    if changes and (was | {"method_digest": None}) == (now | {"method_digest": None}):
        when = f"from before {now['method']}, or what it uses, changed"
        if not comparable(was["method_digest"]):
            when = f"by another kfds or Python, so that a change of {now['method']} would not show"
        raise _refusal(output, f"{what} {when}")
    if changes:
        raise Occupied(
            f"{output.location} holds {what} with other settings ({'; '.join(changes)}). Apart "
            f"from its paths, it was built by\n  {found.command()}\nTo continue it, repeat those "
            "options, or leave them out and pass --update. For a new dataset, give another --out, "
            "or pass --overwrite."
        )


def _check_same(output: Output, found: Header, wanted: Header, what: str) -> None:
    check_settings(output, found, wanted, what)
    if any(getattr(found.origin, n) != getattr(wanted.origin, n) for n in ("terms", "citation")):
        raise _refusal(output, f"{what} with other terms, or another citation")
    if found.plan != wanted.plan:
        raise _refusal(output, f"{what} of other clips, labels or splits")


def _has_checkpoints(output: Output) -> bool:
    names = output.names(WORK_FOLDER)
    return any(name.endswith(SUFFIX) for name in names) and output.size(INTENT) is not None


def _is_intact(output: Output, checkpoint: Checkpoint) -> bool:
    if checkpoint.shard is None:
        return True
    size = output.size(staged_name(checkpoint.shard.path)) if checkpoint.staged else None
    if size is None and not (checkpoint.staged and output.size(MANIFEST) is not None):
        size = output.size(checkpoint.shard.path)
    return size == checkpoint.shard.size


def _mended(plan: Plan, failures: list[Failure], retry: Retry) -> set[str]:
    """The shards with a failed clip that builds now. A clip that still fails costs no rewrite."""
    failed = {failure.planned_key for failure in failures}
    if not failed:
        return set()
    again = retry([own for own in plan.sources if any(c.key in failed for c in own)])
    # A source that now opens may fail in some of its pieces, in place of as a whole.
    mended = {failure.planned_key for failure in failures if failure.clip not in again}
    return {shard.name for shard in plan.shards if any(c.key in mended for c in shard.clips)}


def _forget(output: Output, plan: Plan, stale: set[str]) -> list[ShardPlan]:
    shards = [shard for shard in plan.shards if shard.name in stale]
    for shard in shards:
        output.remove(checkpoint_name(shard))
        output.remove(staged_name(shard.path))
    return shards


def _unpack_into_checkpoints(output: Output, plan: Plan, manifest: Manifest) -> None:
    stored = {shard.path: shard for shard in manifest.header.shards}
    owners = {(own[0].source, s.splits): s.name for s in plan.shards for own in s.sources}
    names: dict[str | None, str] = {shard.path: shard.name for shard in plan.shards}
    failures = defaultdict(list)
    for failure in manifest.header.failures:
        failures[failure.planned_key].append(failure)
    built = groupby(
        manifest, key=lambda row: names.get(row.shard) or owners[row.source, row.splits]
    )
    owner, rows = next(built)
    with output.scratch() as scratch:
        for shard in plan.shards:
            checkpoint = Checkpoint(stored.get(shard.path))
            if owner == shard.name:
                checkpoint.rows = list(rows)
                owner, rows = next(built, ("", rows))
            checkpoint.failures = [
                failure for clip in shard.clips for failure in failures[clip.key]
            ]
            checkpoint.stamps = _stamps([shard])
            save_checkpoint(output, shard, checkpoint, scratch)
