"""Writing in a folder without harm: only in kfds's own, and only whole files."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kfds.disk import locations
from kfds.errors import InputError, storage_errors

IGNORED_NAMES = {".DS_Store", "Thumbs.db", "lost+found"}


def names_in(folder: locations.Place) -> list[str]:
    fs, path = locations.filesystem(locations.resolve(folder))
    try:
        with storage_errors():
            entries = fs.ls(path, detail=False)
    except FileNotFoundError:
        return []
    return [entry.rpartition("/")[2] for entry in entries if not entry.endswith("/")]


def check_ours(
    name: str, folder: locations.Place, is_ours: Callable[[set[str]], bool] | None = None
) -> None:
    """Refuse a folder that holds anything, unless `is_ours` knows it by the names in it.

    `name` is what the user calls it.
    """
    fs, path = locations.filesystem(locations.resolve(folder))
    if fs.isfile(path):
        raise InputError(f"{name} must be a folder, and {folder} is a file.")
    names = set(names_in(folder)) - IGNORED_NAMES
    if names and not (is_ours and is_ours(names)):
        made = ", or one that kfds made for this" if is_ours else ""
        raise InputError(f"{name} must be a new or empty folder{made}; {folder} holds other files.")


@contextmanager
def drafted(path: Path, draft: Path | None = None, resumable: bool = False) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` once it is complete.

    If the block leaves no draft, `path` is untouched. A `resumable` draft is kept after an error.
    """
    draft = draft or path.with_name(f".{path.name}.part")
    if not resumable:
        _remove(draft)
    try:
        yield draft
        if draft.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            os.replace(draft, path)
    finally:
        if not resumable:
            _remove(draft)


def scratch_folder(parent: str | None = None) -> TemporaryDirectory[str]:
    """After Ctrl-C, a worker may still hold a file in it, which Windows would not delete."""
    return TemporaryDirectory("", "tmp-", parent, ignore_cleanup_errors=True)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
