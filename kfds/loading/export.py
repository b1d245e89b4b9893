"""`kfds export`: a dataset as plain files."""

from dataclasses import dataclass
from pathlib import Path

from kfds.common.text import slug
from kfds.disk.folders import check_ours
from kfds.disk.locations import local_path
from kfds.loading.exporting.folders import write_folders
from kfds.loading.exporting.images import write_images
from kfds.loading.stored import open_stored
from kfds.options.base import takes
from kfds.options.datasets import ExportOptions


@dataclass(frozen=True)
class ExportResult:
    path: Path
    clips: int


@takes(ExportOptions)
def export(options: ExportOptions) -> ExportResult:
    """Write a dataset as plain files. The same call continues an interrupted export."""
    manifest = open_stored(options.dataset)
    folder = local_path("OUT", options.out)
    write = {"folders": write_folders, "images": write_images}[options.as_]
    marker = folder / f".kfds-exporting-{options.as_}-{slug(manifest.header.sha256, 16)}"
    if not marker.exists():
        check_ours("OUT", folder)
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    write(manifest, folder)
    marker.unlink()
    return ExportResult(folder, len(manifest))
