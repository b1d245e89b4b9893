"""From a build's arguments to its plan and its output folder. Nothing is written yet."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from kfds import extras, locations
from kfds.errors import InputError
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
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.resume import header_in
from kfds.pipeline.plan import Plan, assign_shards, digest
from kfds.pipeline.planning.replay import plan_replay
from kfds.selection.selector import Selector, selector_for
from kfds.sources.catalog import list_clips
from kfds.sources.gather import Access
from kfds.sources.recipe import load_recipe, short_name
from kfds.sources.splitting import Looker
from kfds.store.header import Header
from kfds.store.manifest import Manifest
from kfds.text import option_name, slug
from kfds.version import __version__


def prepare(
    options: BuildOptions, scratch: Path | None, looker: Looker | None
) -> tuple[Plan, Selector | None, Output]:
    """A replay has no selector. `scratch` takes what a dry run must unpack."""
    root = None if options.root is None else locations.resolve(options.root)
    access = Access(root, options.partial, scratch, options.progress)
    if not options.recipe:
        return _from_manifest(options, access)
    recipe = load_recipe(options.recipe, options.columns, options.class_names)
    selector = selector_for(options)
    settings = selector.settings(**options.values(StoredOptions))
    output = _output(options, access, recipe.name, settings)
    settings, versions = _in_folders_format(settings, options, output), _versions(settings)
    with _collector_paused():
        listing, origin = list_clips(recipe, access, settings, looker)
        shards = assign_shards(listing.clips, settings.shard_size, settings.seed)
    header = Header(
        versions=versions,
        origin=origin,
        settings=settings,
        class_names=listing.class_names,
        folds=listing.folds,
        plan=digest(shards, listing.class_names),
        notes=listing.notes,
        joined=listing.joined,
    )
    return Plan(header, shards), selector, output


def _from_manifest(options: BuildOptions, access: Access) -> tuple[Plan, None, Output]:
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
    output = _output(options, access, manifest.header.origin.recipe, settings)
    if output.holds(manifest.location):
        raise InputError("--out must not be the manifest's own folder, which would lose it.")
    settings = _in_folders_format(settings, options, output)
    return plan_replay(manifest, settings, _versions(settings), access), None, output


def _in_folders_format(settings: Settings, options: BuildOptions, output: Output) -> Settings:
    """Without --format, a rerun keeps to the format that the folder has."""
    earlier = None if "format" in options.given() else header_in(output)
    if earlier and earlier.format.holds_frames:
        return replace(settings, format=earlier.settings.format)
    return settings


def _versions(settings: Settings) -> dict[str, str]:
    extras.require(settings.decoder)
    return {"kfds": __version__, settings.decoder: version(DECODERS[settings.decoder])}


def _output(options: BuildOptions, access: Access, recipe_name: str, settings: Settings) -> Output:
    out = _default_out(access.root, recipe_name, settings) if options.out is None else options.out
    output = Output(locations.resolve(out))
    output.check_ours()
    return output


def _default_out(root: str | None, recipe_name: str, settings: Settings) -> str:
    if root is not None and (os.getcwd() + os.sep).startswith(os.path.realpath(root) + os.sep):
        raise InputError(
            "Give --out: the default would lie inside --root, which kfds leaves as is."
        )
    words = [short_name(recipe_name), slug(settings.method.rpartition(":")[2])]
    for kind, value in settings.budget.items():
        words.append(f"{value:g}" + ("" if kind == "ratio" else kind.replace("_", "-")))
    return "-".join(words)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Planning makes millions of lasting objects, which the collector would walk many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
