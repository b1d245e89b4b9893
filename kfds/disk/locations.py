"""Places that hold files: local folders and fsspec URLs alike.

A resolved location has "/" between its names on every system.
"""

import errno
import hashlib
import os
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from kfds.errors import InputError, storage_errors

Place = str | os.PathLike[str]

# On Windows, a file that is open or mapped cannot be deleted or replaced.
WINDOWS = os.name == "nt"

LITTER = {
    *("__macosx", "lost+found", "@eadir", "@recycle", "#recycle", "#snapshot"),
    *("$recycle.bin", "recycler", "found.000", "system volume information", "config.msi"),
}


def is_remote(location: str) -> bool:
    return location.find("://") > 1  # one letter is a drive


def resolve(place: Place) -> str:
    """A URL, or an absolute path, that means the same in every process."""
    location = os.fspath(place).removeprefix("file://")
    if is_remote(location):
        return location.rstrip("/")
    return os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/")


def local_path(name: str, place: Place) -> Path:
    """For outputs that cannot go to a URL. `name` is what the user calls it."""
    location = os.fspath(place).removeprefix("file://")
    if is_remote(location):
        raise InputError(f"{name} must be a local path, not the URL {location}.")
    return Path(location).expanduser()


def join(location: str, *names: str) -> str:
    return posixpath.join(location, *names)


def relative(location: str, folder: str) -> str:
    """The way from a local folder to a location, or the location if it is on another drive."""
    with suppress(ValueError):
        return os.path.relpath(location, folder).replace(os.sep, "/")
    return location


def filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system of `location`, and its path there."""
    import fsspec  # slow to import, and local workers never need it

    if not is_remote(location):
        return fsspec.filesystem("file"), location
    try:
        return cast(tuple[Any, str], fsspec.url_to_fs(location, use_listings_cache=False))
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {location}: {error}.") from error


def is_folder(location: str) -> bool:
    if not is_remote(location):
        return os.path.isdir(location)
    fs, path = filesystem(location)
    # A web server has no folders, and its file system takes any page for one.
    with suppress(OSError), storage_errors():  # not `fs.isdir`, which hides an outage
        return not location.startswith("http") and fs.info(path)["type"] == "directory"
    return False


def can_be_listed(location: str) -> bool:
    """A folder, or a web page, whose links stand for its files."""
    if not location.startswith("http"):
        return is_folder(location)
    fs, path = filesystem(location)
    return bool(fs.isdir(path))


def open_file(location: str) -> AbstractContextManager[IO[bytes]]:
    return _open_remote(location) if is_remote(location) else open(location, "rb")


@contextmanager
def _open_remote(location: str) -> Iterator[IO[bytes]]:
    fs, path = filesystem(location)
    with storage_errors(), fs.open(path, "rb") as file:
        yield file


def read_bytes(location: str) -> bytes:
    with open_file(location) as file:
        return file.read()


def blocks(location: str) -> Iterator[bytes]:
    with open_file(location) as file:
        while block := file.read(1 << 20):
            yield block


def blocks_between(location: str, start: int, stop: int) -> Iterator[bytes]:
    fs, path = filesystem(location)
    for position in range(start, stop, 16 << 20):
        end = min(stop, position + (16 << 20))
        if len(block := fs.cat_file(path, start=position, end=end)) != end - position:
            raise OSError(f"{location} has been cut short")
        yield block


def sha256(location: str) -> str:
    digest = hashlib.sha256()
    for block in blocks(location):
        digest.update(block)
    return digest.hexdigest()


def size_of(location: str) -> int | None:
    """A file's size in bytes, or None if it is not there."""
    fs, path = filesystem(location)
    try:
        with storage_errors():
            return int(fs.size(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


class Stamp(NamedTuple):
    """Changes when its file does, and is found without reading the file."""

    size: int
    version: str


def stamp(location: str) -> Stamp:
    try:
        if is_remote(location):
            fs, path = filesystem(location)
            with storage_errors():
                info = fs.info(path)
                return Stamp(info["size"], info.get("ETag") or fs.ukey(path))
        status = os.stat(location)
    except OSError:
        return Stamp(0, "unreadable")
    return Stamp(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


def walk(location: str, unreadable: list[str]) -> Iterator[str]:
    """POSIX paths of the files under a folder, without hidden files and systems' litter.

    Folders that cannot be listed are added to `unreadable`.
    """
    if is_remote(location):
        fs, top = filesystem(location)
        with storage_errors():
            found = fs.find(top)
        for path in found:
            inner = path.removeprefix(top).lstrip("/")
            if not any(map(is_litter, inner.split("/"))):
                yield inner
    else:
        yield from _walk_local(location, "", frozenset(), unreadable)


def _walk_local(
    folder: str, prefix: str, ancestors: frozenset[str], unreadable: list[str]
) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up
        return
    for entry in list(os.scandir(folder)):
        if is_litter(entry.name):
            continue
        path = prefix + entry.name
        try:
            if entry.is_dir():
                yield from _walk_local(entry.path, f"{path}/", ancestors | {real}, unreadable)
            else:
                yield path
        except OSError as error:
            if error.errno != errno.ELOOP:  # a link to itself leads to nothing that could be lost
                unreadable.append(f"{path} cannot be read ({error.strerror})")


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


def data_folder() -> Path:
    """Where kfds keeps downloads and caches."""
    from platformdirs import user_cache_path

    return Path(resolve(os.environ.get("KFDS_DATA") or user_cache_path("kfds")))
