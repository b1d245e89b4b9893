"""Getting a dataset's files at hand: as they lie, unpacked, downloaded or generated."""

import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from filelock import FileLock

from kfds.common.text import size_text, slug
from kfds.disk import locations
from kfds.disk.folders import drafted
from kfds.errors import BuildError, InputError
from kfds.sources.fetching import archives
from kfds.sources.finding.files import File, Files
from kfds.sources.layouts import demo
from kfds.sources.recipe import Recipe, short_name

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    """Where a dataset's files are, and what may be done about missing ones."""

    root: str | None = None  # None: the data folder
    partial: bool = False
    scratch: Path | None = None  # in a dry run: nothing is downloaded, and nothing else is written
    progress: bool = True

    def writable(self, folder: Path) -> Path:
        return folder if self.scratch is None or folder.exists() else self.scratch / folder.name


def gather(recipe: Recipe, access: Access, enough: Callable[[Files], bool]) -> Files:
    """The dataset's files. Unpacking and downloading stop once `enough` accepts them."""
    root = access.root
    if root is not None:
        files = _scan(root)
        for archive in _archives(recipe, files):
            if enough(files):
                break
            identity = hashlib.sha256(repr((archive, locations.stamp(archive))).encode())
            name = f"{slug(os.path.basename(archive))}-{identity.hexdigest()[:12]}"
            target = access.writable(locations.data_folder() / "unpacked" / name)
            _unpack(archive, target)
            files.add_folder(target.as_posix())
            files.unpacked.add(archive)
        return files
    if recipe.layout != "demo" and not recipe.downloads:
        raise InputError(f"Give --root, the folder that holds the videos. {recipe.needs}".strip())
    home = locations.data_folder() / short_name(recipe.name)
    if recipe.layout == "demo":
        home = access.writable(home)
        _make_once(home, demo.generate)
    files = _scan(home.as_posix()) if home.is_dir() else Files(home.as_posix())
    if enough(files):
        return files
    if access.scratch:
        raise InputError(f"{recipe.name} is not in {home} yet. {_notice(recipe, home)}")
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".lock"):
        _download(recipe, home, access.progress)
    for archive in _archives(recipe, _scan(home.as_posix())):
        _unpack(archive, Path(archive).with_suffix(""))
    return _scan(home.as_posix())


def _scan(root: str) -> Files:
    files = Files(root)
    if locations.can_be_listed(root):
        files.add_folder(root)
    elif root.lower().endswith(archives.SUFFIXES) and locations.size_of(root) is not None:
        files.add(File(os.path.basename(root), root))
    else:
        raise InputError(f"--root must be an existing folder or archive, and {root} is not.")
    return files


def _archives(recipe: Recipe, files: Files) -> list[str]:
    """The dataset's own archives among the files, smallest first: lists before videos."""
    patterns = {download.name for download in recipe.downloads} | {
        pattern.replace("{class}", name)
        for pattern in recipe.archives
        for name in recipe.classes or ["*"]
    }
    found = [
        copies[0].location
        for name, copies in files.others.items()
        if name.endswith(archives.SUFFIXES)
        and (copies[0].location == files.root or any(fnmatch(name, p.lower()) for p in patterns))
    ]
    return sorted(found, key=lambda location: (locations.stamp(location).size, location))


def _notice(recipe: Recipe, home: Path) -> str:
    known = sum(download.size or 0 for download in recipe.downloads)
    size = recipe.download_size or (size_text(known) if known else "files")
    return f"A build downloads {size} into {home}. Terms: {recipe.terms or 'not stated.'}"


def _download(recipe: Recipe, home: Path, progress: bool) -> None:
    from kfds.sources.fetching.download import BadCertificate, fetch

    missing = [
        download
        for download in recipe.downloads
        if not (home / download.name).exists()
        and not (home / download.name).with_suffix("").is_dir()
    ]
    for download in missing:
        archives.check_unpacker(download.url, download.name)
    if missing:
        logger.warning("%s", _notice(recipe, home))
    for number, download in enumerate(missing):
        try:
            fetch(download, home, progress)
        except OSError as error:
            wanted = "".join(f"\n  {d.name} (from {d.url})" for d in missing[number:])
            advice = (
                f"{error}.\nRun the command again to continue, pass --root with your own copy, or"
            )
            if isinstance(error, BadCertificate):
                advice = (
                    f"the host's certificate cannot be verified ({error}). Some hosts leave out "
                    "their intermediate certificate, which a browser finds by itself.\n"
                    "Pass --root with your own copy, or use a browser and"
                )
            raise BuildError(
                f"Could not download {download.url}: {advice} put these files in {home}:{wanted}"
            ) from error


def _unpack(archive: str, target: Path) -> None:
    if not target.exists():
        logger.info("Unpacking %s into %s", archive, target)
    _make_once(target, partial(archives.unpack, archive))


def _make_once(target: Path, make: Callable[[Path], None]) -> None:
    """Create a folder whole or not at all, however many processes try."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if not target.exists():
            with drafted(target) as draft:
                draft.mkdir()
                make(draft)
