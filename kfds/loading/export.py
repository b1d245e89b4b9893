"""`kfds export`: a dataset as plain files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kfds.common.text import slug
from kfds.disk.folders import check_ours
from kfds.disk.locations import local_path
from kfds.errors import InputError
from kfds.loading.exporting.chat import ChatExport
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
    write: Callable[[Path], None]
    if options.as_.startswith("chat"):
        write = ChatExport(manifest, options).write
    elif options.prompt or options.answer:
        raise InputError("--prompt and --answer are for --as chat.")
    else:
        write = partial(write_images if options.as_ == "images" else write_folders, manifest)
    marker = folder / f".kfds-exporting-{options.as_}-{slug(manifest.header.sha256, 16)}"
    if not marker.exists():
        check_ours("OUT", folder)
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    write(folder)
    marker.unlink()
    return ExportResult(folder, len(manifest))
