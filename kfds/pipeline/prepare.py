"""From a build's arguments to its plan and its output folder. Nothing is written yet."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kfds.errors import InputError
from kfds.locations import Place
from kfds.pipeline import options
from kfds.pipeline.output import Output
from kfds.pipeline.plan import Plan, deal, digest
from kfds.pipeline.replay import plan_replay
from kfds.selection.registry import MethodSpec, Selector, make_selector
from kfds.sources.catalog import list_clips
from kfds.sources.gather import Access
from kfds.sources.recipe import load_recipe, short_name
from kfds.store.header import Header, Settings
from kfds.store.manifest import Manifest


@dataclass(frozen=True)
class Request:
    access: Access
    out: Place | None
    chosen: dict[str, Any]  # the options of Settings that the user gave

    def from_recipe(
        self,
        name: Place,
        method: MethodSpec | None,
        params: Mapping[str, Any] | None,
        budget: dict[str, Any],
    ) -> tuple[Plan, Selector | None, Output]:
        recipe = load_recipe(name)
        selector = make_selector(
            method or "norm_rows", params, self.chosen.get("seed", 0), **budget
        )
        settings = options.with_options(options.selector_settings(selector), self.chosen)
        output = self._output(recipe.name, settings)
        with _collector_paused():
            listing, origin = list_clips(recipe, self.access, settings)
            shards = deal(listing.clips, settings.shard_size, settings.seed)
        header = Header(
            versions=options.versions(settings),
            origin=origin,
            settings=settings,
            class_names=listing.class_names,
            folds=listing.folds,
            plan=digest(shards, listing.class_names),
            notes=listing.notes,
        )
        return Plan(header, shards), selector, output

    def from_manifest(
        self, place: Place, selection: dict[str, Any]
    ) -> tuple[Plan, Selector | None, Output]:
        manifest = Manifest(place)
        settings = options.replay_settings(manifest.header.settings, self.chosen | selection)
        output = self._output(manifest.header.origin.recipe, settings)
        if output.holds(manifest.location):
            raise InputError("--out must not be the manifest's own folder, which would lose it.")
        return plan_replay(manifest, settings, self.access), None, output

    def _output(self, recipe_name: str, settings: Settings) -> Output:
        name = short_name(recipe_name)
        output = Output(options.output_location(self.out, self.access.root, name, settings))
        output.check_ours()
        return output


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
