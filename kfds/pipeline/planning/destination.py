"""A build's output folder: its name, and the settings that it passes on to a rerun."""

import os
from dataclasses import replace
from pathlib import Path

from kfds.common.text import slug
from kfds.disk import locations
from kfds.errors import InputError
from kfds.options.building import BuildOptions, Settings
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.resume import header_in


def output_for(options: BuildOptions, root: str | None, stem: str, settings: Settings) -> Output:
    out = _default_out(root, stem, settings) if options.out is None else options.out
    output = Output(locations.resolve(out))
    output.check_ours()
    return output


def _default_out(root: str | None, stem: str, settings: Settings) -> str:
    words = [stem, slug(settings.method.rpartition(":")[2])]
    for kind, value in settings.budget.items():
        words.append(f"{value:g}" + ("" if kind == "ratio" else kind.replace("_", "-")))
    if settings.fold:
        words.append(f"fold{settings.fold}")
    if root is not None and Path.cwd().is_relative_to(os.path.realpath(root)):
        if not (parents := Path(os.path.realpath(root)).parents):
            raise InputError("Give --out: the default would lie inside --root.")
        return str(parents[0] / "-".join(words))  # kfds leaves the videos' folder as it is
    return "-".join(words)


def in_folders_format(settings: Settings, options: BuildOptions, output: Output) -> Settings:
    """Without --format, a rerun keeps to the format that the folder has."""
    earlier = None if "format" in options.given() else header_in(output)
    if earlier and earlier.format.holds_frames:
        return replace(settings, format=earlier.settings.format)
    return settings


def by_folders_rules(settings: Settings, options: BuildOptions, output: Output) -> Settings:
    """A dataset keeps the rules that it began with, which an earlier kfds did not have."""
    if not options.overwrite and (earlier := header_in(output)):
        follows, samples = earlier.settings.quality_follows_source, earlier.settings.sampled_hashes
    else:
        follows, samples = "quality" not in options.given(), True
    return replace(settings, quality_follows_source=follows, sampled_hashes=samples)
