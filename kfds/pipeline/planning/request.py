"""From a build's arguments to its plan and its output folder. Nothing is written yet."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from textwrap import indent

from kfds.clips.clip import Footage
from kfds.clips.listing import Listing
from kfds.common import extras
from kfds.common.collector import collector_paused
from kfds.common.text import columns, option_name
from kfds.disk import identity, locations
from kfds.errors import InputError, Occupied, check_whole
from kfds.options.base import declared
from kfds.options.building import (
    DECODERS,
    BuildOptions,
    DatasetBudgetOptions,
    MethodOptions,
    Settings,
    StorageOptions,
    StoredOptions,
    TableOptions,
)
from kfds.pipeline.core.clip_inputs import check_metadata_read
from kfds.pipeline.core.plan import Plan, assign_shards, decode_tasks, described_by, digest
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.receipts import leave_receipt
from kfds.pipeline.output.resume import header_in
from kfds.pipeline.output.sameness import check_settings
from kfds.pipeline.planning.changes import Changes, described
from kfds.pipeline.planning.destination import by_folders_rules, in_folders_format, output_for
from kfds.pipeline.planning.predecessor import with_predecessor
from kfds.pipeline.planning.repeating import class_list_of, with_options_of
from kfds.pipeline.planning.replay import plan_replay
from kfds.pipeline.planning.texts import check_queries, with_class_names
from kfds.pipeline.planning.update import Update
from kfds.selection.selector import Selector, selector_for
from kfds.sources.catalog import list_clips
from kfds.sources.fetching.gather import Access
from kfds.sources.recipe import load_recipe, short_name
from kfds.splits.duplicates import drop_duplicates
from kfds.splits.look_alikes import Looker
from kfds.splits.splitting import split_and_limit
from kfds.store.header import MANIFEST, Header
from kfds.store.manifest import Manifest
from kfds.version import __version__

# They choose clips and words, so an update can change them.
UPDATABLE = (
    "classes",
    "limit",
    "shard_size",
    "metadata",
    "ignore_looks",
    "background_videos",
    "label_fps",
    "looks",
    "drop_duplicates",
    "crops_by_row",
)


@dataclass
class Request:
    plan: Plan
    selector: Selector | None  # None in a replay
    output: Output
    real_names: dict[str, str] = field(default_factory=dict)
    owners_notes: list[str] = field(default_factory=list)
    changes: Changes = field(default_factory=dict)


def prepare(
    options: BuildOptions,
    scratch: Path | None,
    make_looker: Callable[[BuildOptions, Settings], Looker],
) -> Request:
    """`scratch` takes what a dry run must unpack."""
    access = Access(_root(options), options.partial, scratch, options.progress)
    if not options.recipe:
        return _from_manifest(options, access)
    class_list, absent_before = None, 0
    if options.update:
        output = _output_to_update(options, access)
        earlier = output.header() or header_in(output)
        if earlier and not earlier.origin.merged:
            options = with_options_of(earlier, options, output.location)
            class_list = None if options.class_names else class_list_of(earlier.origin)
            absent_before = earlier.origin.absent_clips
            access = replace(access, partial=access.partial or absent_before > 0)
    class_names = options.class_names or class_list
    recipe = load_recipe(options.recipe, options.columns, class_names, options.encoding)
    selector = selector_for(options)
    recipe.reads_queries = selector.reads_queries
    settings = selector.settings(**options.values(StoredOptions))
    settings = _for_recordings(settings, selector, recipe.per_video)
    selector.check_snap(settings, settings.shots)
    if settings.looks and (settings.ignore_looks or not settings.makes_split):
        raise InputError("--looks is for --holdout or --kfold, without --ignore-looks.")
    output = output_for(options, access.root, recipe.stem, settings)
    settings = by_folders_rules(in_folders_format(settings, options, output), options, output)
    looker = None if options.dry_run else make_looker(options, settings)
    with collector_paused():
        listing, origin = list_clips(recipe, access, settings)
        if not (options.partial or recipe.incomplete) and origin.absent_clips > absent_before:
            raise InputError(
                f"{origin.absent_clips:,} clips are absent, where the dataset lacked "
                f"{absent_before:,}: add them, or pass --partial to go on without them."
            )
        settings = _for_one_fold(settings, selector, settings.kfold or listing.folds)
        selector = with_class_names(selector, listing.class_names)
        crops_by_row = any(clip.handling.crop for clip in listing.clips)
        settings = replace(settings, params=selector.params, crops_by_row=crops_by_row)
        if settings.drop_duplicates:
            _drop_duplicates(listing, looker, None if options.overwrite else output)
        header = Header(
            versions=_versions(settings),
            origin=origin,
            settings=settings,
            class_names=[],
            folds=1,
            plan="",
        )
        update = _update(options, output, listing, header, selector, looker)
        if options.update and not update:
            listing.owners_notes.append("--out held no dataset to update, so this is a new one")
        if recipe.layout == "folder" and not listing.class_names:
            listing.owners_notes.append(
                "no clip has a class: for labels, --root must hold a folder for each class"
            )
        listing.notes += _unseen_instants(listing, settings, selector)
        if update:
            plan = _plan_after(update, listing, looker, options.dry_run)
        else:
            plan = _fresh_plan(listing, header, looker)
        if selector.reads_queries:
            check_queries(plan.tasks)
        check_metadata_read(plan.tasks, selector)
    changes = update.changes if update else {}
    return Request(plan, selector, output, listing.real_names, listing.owners_notes, changes)


def _root(options: BuildOptions) -> str | None:
    folder = load_recipe(options.recipe).folder if options.recipe else None
    if folder and options.root is not None:
        raise InputError("Give the folder of videos once: in place of a recipe, or as --root.")
    return folder if options.root is None else locations.resolve(options.root)


def _drop_duplicates(listing: Listing, looker: Looker | None, output: Output | None) -> None:
    if looker is None:
        listing.owners_notes.append("a build also drops the duplicates")
        return
    stored: dict[str, str] = {}
    if output and output.size(MANIFEST) is not None:
        stored = Manifest(output.location).source_hashes()
    listed = {clip.footage.source for clip in listing.clips}
    perhaps_renamed = {sha256 for source, sha256 in stored.items() if source not in listed}

    def is_stored(file: Footage) -> bool:
        if file.source in stored or not perhaps_renamed:
            return file.source in stored
        return identity.sha256(file.location, looker.settings.sampled_hashes) in perhaps_renamed

    drop_duplicates(listing, looker, is_stored)


def _plan_after(update: Update, listing: Listing, looker: Looker | None, dry_run: bool) -> Plan:
    if update.changes or dry_run:
        return update.plan()
    leave_receipt(update.old, update.matching.stamps)
    if not update.old.revision:
        first_plan = _fresh_plan(listing, update.header, looker)
        # It differs if an earlier kfds split in another way, which is no reason to change anything.
        if first_plan.header.plan == update.old.plan:
            return update.completing(first_plan)
    return update.plan()


def _output_to_update(options: BuildOptions, access: Access) -> Output:
    """Without --out, it is named for the options that are given."""
    if options.out is not None:
        return Output(locations.resolve(options.out))
    settings = selector_for(options).settings(**options.values(StoredOptions))
    return output_for(options, access.root, load_recipe(options.recipe).stem, settings)


def _unseen_instants(listing: Listing, settings: Settings, selector: Selector) -> list[str]:
    rate = selector.method.scan_fps
    spans = (segment.span for clip in listing.clips for segment in clip.annotation.segments or ())
    if settings.scan_fps or not rate or not any(span.is_instant for span in spans):
        return []
    return [f"{selector.name} looked at {rate:g} frames a second: for instants, raise --scan-fps"]


def _for_recordings(settings: Settings, selector: Selector, recipe_is_per_video: bool) -> Settings:
    settings = replace(settings, per_video=settings.per_video or recipe_is_per_video)
    if settings.clip_stride and not settings.has_windows:
        raise InputError("--clip-stride is for windows: give --per-video and --clip-seconds too.")
    if settings.background_videos and not settings.per_video:
        raise InputError("--background-videos needs --per-video.")
    if settings.has_windows and selector.method.uses_label:
        raise InputError(f"{selector.name} reads a clip's one label, and windows have their own.")
    return settings


def _for_one_fold(settings: Settings, selector: Selector, folds: int) -> Settings:
    """One fold's training labels are another's test labels, so what learnt them serves no other."""
    check_whole("--fold", settings.fold or 1, 1, folds)
    fold = settings.fold or (1 if selector.learns_labels else None)
    return replace(settings, fold=fold if folds > 1 else None)


def _fresh_plan(listing: Listing, header: Header, looker: Looker | None) -> Plan:
    settings = header.settings
    split_and_limit(listing, settings, looker)
    shards = assign_shards(decode_tasks(listing), settings.shard_size, settings.seed)
    return Plan(described_by(header, listing, digest(shards, listing.class_names)), shards)


def _update(
    options: BuildOptions,
    output: Output,
    listing: Listing,
    header: Header,
    selector: Selector,
    looker: Looker | None,
) -> Update | None:
    """How the folder's dataset stands to the sources; refused if it differs, without --update."""
    estimating = options.dry_run and not options.update
    if options.overwrite or estimating or output.size(MANIFEST) is None:
        return None
    manifest = Manifest(output.location)
    if manifest.header.origin.merged:
        raise Occupied(
            f"{output.location} holds a merged dataset: update its parts and merge them again, or "
            "pass --overwrite or another --out."
        )
    free = [*UPDATABLE, "anonymize"] if header.settings.anonymize else [*UPDATABLE]
    was, now = (selector.describing_params(h.settings.params) for h in (manifest.header, header))
    if selector.method.choosing_params and was == now:
        free += ["params", "metadata_read"]
    check_settings(output, manifest.header, header, "a dataset", free)
    listing = replace(listing, notes=list(listing.notes))
    update = Update(manifest, listing, header, selector, looker)
    if update.changes and not options.update:
        raise Occupied(
            f"{output.location} holds a dataset that differs from its sources. Pass --update to "
            "bring it in line, --overwrite to build it anew, or another --out.\n"
            + indent(columns(described(update.changes)), "  ")
        )
    if update.changes:
        update.check_related(options.partial)
    return update


def _from_manifest(options: BuildOptions, access: Access) -> Request:
    manifest, storage = Manifest(options.from_manifest or ""), options.given(StorageOptions)
    for group in (TableOptions, MethodOptions, DatasetBudgetOptions, StoredOptions):
        for name, value in options.given(group).items():
            if name not in storage and value not in (False, {}):
                allowed = ", ".join(option.flag for option in declared(StorageOptions))
                raise InputError(
                    "--from-manifest fixes the clips and their keyframes: it takes "
                    f"{allowed}, not {option_name(name)}."
                )
    if not manifest.header.format.holds_frames:  # a manifest again would be no use
        storage.setdefault("format", options.format)
    settings = replace(manifest.header.settings, **storage)
    if "quality" in storage:
        settings = replace(settings, quality_follows_source=False)
    output = output_for(options, access.root, short_name(manifest.header.origin.recipe), settings)
    if output.holds(manifest.location):
        raise InputError("--out must not be the manifest's own folder, which would lose it.")
    settings = in_folders_format(settings, options, output)
    plan = plan_replay(manifest, settings, _versions(settings), access)
    if not (options.overwrite or options.dry_run):
        plan = with_predecessor(plan, output)
    return Request(plan, None, output)


def _versions(settings: Settings) -> dict[str, str]:
    extras.require(settings.decoder)
    return {"kfds": __version__, settings.decoder: version(DECODERS[settings.decoder])}
