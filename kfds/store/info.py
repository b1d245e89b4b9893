"""`kfds.info`: what a built dataset is."""

from dataclasses import dataclass, field

from kfds.common.text import summary_text
from kfds.options.base import takes
from kfds.options.building import Settings
from kfds.options.datasets import DatasetOptions
from kfds.store.header import ANONYMIZED, Failure
from kfds.store.manifest import Manifest
from kfds.store.verify import NAMES_LEFT, may_hold_names


@dataclass(frozen=True)
class DatasetInfo:
    clips: int
    keyframes: int
    frames: int  # in the clips, before selection
    stored_bytes: int
    source_bytes: int
    class_names: list[str]
    splits: list[dict[str, int]]  # clips per split, for each fold
    settings: Settings
    command: str  # that builds it, less its paths
    failures: list[Failure]
    notes: list[str]
    format_version: int
    summary: str = field(repr=False)


@takes(DatasetOptions)
def info(options: DatasetOptions) -> DatasetInfo:
    """Describe a built dataset, from its manifest alone."""
    manifest = Manifest(options.dataset)
    header = manifest.header
    facts = header.facts()
    if may_hold_names(manifest):
        facts = [*(fact for fact in facts if fact != ANONYMIZED), ("names", NAMES_LEFT)]
    versions = ", ".join(f"{name} {version}" for name, version in header.versions.items())
    made = [
        ("command", header.command()),
        ("format", f"version {header.format_version} ({versions})"),
    ]
    return DatasetInfo(
        clips=header.totals.clips,
        keyframes=header.totals.keyframes,
        frames=header.totals.frames,
        stored_bytes=header.stored_bytes,
        source_bytes=header.totals.source_bytes,
        class_names=header.class_names,
        splits=header.totals.splits,
        settings=header.settings,
        command=header.command(),
        failures=header.failures,
        notes=header.notes,
        format_version=header.format_version,
        summary=summary_text([*facts, *made]),
    )
