"""Checking a build's options, before any work."""

import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from kfds import extras, locations
from kfds.errors import InputError, check_choice, check_positive, check_whole
from kfds.selection.registry import Selector
from kfds.store.header import Settings
from kfds.text import option_name, slug
from kfds.version import __version__
from kfds.video import DECODERS

STORAGE_OPTIONS = ("size", "format", "quality", "shard_size")


def with_options(settings: Settings, options: Mapping[str, Any]) -> Settings:
    """`settings` with the user's options checked and applied."""
    changes = dict(options)
    if changes.get("size") == "native":
        changes["size"] = None
    elif "size" in changes:
        check_size(changes["size"])
    for name, low, high in (("quality", 1, 100), ("shard_size", 1, None), ("limit", 1, None)):
        if name in changes:
            check_whole(option_name(name), changes[name], low, high)
    check_whole("--seed", changes.get("seed", 0), 0, 2**63 - 1)
    for name in ("size", "quality", "shard_size", "limit", "seed"):
        if changes.get(name) is not None:
            changes[name] = int(changes[name])
    for name in ("clip_seconds", "holdout"):
        if name in changes:
            check_positive(option_name(name), changes[name])
            changes[name] = float(changes[name])
    if changes.get("holdout", 0) >= 1:
        raise InputError(f"--holdout must be a number in (0, 1), not {changes['holdout']!r}.")
    if "classes" in changes:
        classes = changes["classes"]
        listed = isinstance(classes, Sequence) and not isinstance(classes, str)
        changes["classes"] = [str(name) for name in (classes if listed else [classes])] or [""]
    settings = msgspec.structs.replace(settings, **changes)
    check_choice("--format", settings.format, ("jpeg", "mp4", "none"))
    check_decoder(settings.decoder)
    return settings


def check_size(size: object) -> None:
    check_whole("--size, unless it is native,", size, 2)


def check_decoder(decoder: str) -> None:
    check_choice("--decoder", decoder, DECODERS)
    if decoder == "decord":
        extras.require("decord")


def selector_settings(selector: Selector) -> Settings:
    return Settings(
        method=selector.name,
        budget=selector.budget.options(),
        params=selector.method.params(),
        method_digest=selector.method.digest(),
    )


def replay_settings(old: Settings, options: Mapping[str, Any]) -> Settings:
    if fixed := [option_name(name) for name in options if name not in STORAGE_OPTIONS]:
        raise InputError(
            f"--from-manifest fixes the clips and their keyframes: it takes "
            f"{', '.join(map(option_name, STORAGE_OPTIONS))}, not {fixed[0]}."
        )
    # Replaying a manifest to get a manifest again would be no use.
    return with_options(old, {"format": "jpeg" if old.format == "none" else old.format, **options})


def versions(settings: Settings) -> dict[str, str]:
    return {"kfds": __version__, settings.decoder: version(DECODERS[settings.decoder])}


def output_location(
    out: locations.Place | None, root: str | None, recipe_name: str, settings: Settings
) -> str:
    if out is not None:
        return locations.resolve(out)
    words = [recipe_name, slug(settings.method.rpartition(":")[2])]
    for kind, value in settings.budget.items():
        words.append(f"{value:g}" + ("" if kind == "ratio" else kind.replace("_", "-")))
    if root is not None and (os.getcwd() + os.sep).startswith(os.path.realpath(root) + os.sep):
        raise InputError(
            "Give --out: the default would lie inside --root, which kfds leaves as is."
        )
    return locations.resolve("-".join(words))
