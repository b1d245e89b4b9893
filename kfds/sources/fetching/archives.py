"""Unpacking zip and RAR archives. Only plain files come out, and only inside the target."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from kfds.disk import locations
from kfds.errors import InputError

SUFFIXES = (".zip", ".rar")
ALL_SUFFIXES = (*SUFFIXES, ".7z", ".tar", ".tgz")
NAMES_READ = 50  # from an archive other than zip, which has no index and may be huge
MAX_DEPTH = 2  # HMDB51 is RARs in a RAR
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)

Members = Iterator[tuple[str, int, Iterable[bytes]]]  # path, size and contents


def unpack(location: str, target: Path, depth: int = 1) -> None:
    inner = []
    with locations.open_file(location) as archive:
        members = _zip_members if location.lower().endswith(".zip") else _rar_members
        for name, _, blocks in members(archive, location):
            member = PureWindowsPath(name)  # splits at both kinds of slash, and knows drives
            if member.anchor or ".." in member.parts or not member.parts:
                raise InputError(f"{location} holds {name!r}, which would land outside its folder.")
            path = target.joinpath(*member.parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(blocks)
            if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
                inner.append(path)
    if depth < MAX_DEPTH:
        for path in inner:
            unpack(str(path), path.parent, depth + 1)
            path.unlink()


def first_sizes(location: str) -> dict[str, int] | None:
    """A zip's files by path, or another archive's first few; None if it cannot be listed."""
    with suppress(InputError, OSError), locations.open_file(location) as archive:
        if location.lower().endswith(".zip"):
            return {name: size for name, size, _ in _zip_members(archive, location)}
        return {name: size for name, size, _ in islice(_rar_members(archive, location), NAMES_READ)}
    return None


def _zip_members(archive: IO[bytes], location: str) -> Members:
    def blocks(opened: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
        with _reading(location, ZIP_ERRORS), opened.open(member) as file:
            yield from iter(lambda: file.read(1 << 20), b"")

    with _reading(location, ZIP_ERRORS), zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            if not member.is_dir():
                yield member.filename, member.file_size, blocks(opened, member)


def check_unpacker(location: str, name: str) -> None:
    """Raises InputError unless this system can unpack a file of that name."""
    if name.lower().endswith(".rar"):
        _libarchive(location)


def _libarchive(location: str) -> Any:
    try:
        return import_module("libarchive")
    except (OSError, AttributeError, TypeError) as error:  # how ctypes reports a missing library
        raise InputError(
            f"Unpacking {location} needs the system library libarchive (apt install libarchive13, "
            "brew install libarchive, or conda install libarchive); or unpack it and pass --root."
        ) from error


def _rar_members(archive: IO[bytes], location: str) -> Members:
    libarchive = _libarchive(location)

    def blocks(entry: Any) -> Iterator[bytes]:
        with _reading(location, (libarchive.ArchiveError,)):
            yield from entry.get_blocks(1 << 20)

    with (
        _reading(location, (libarchive.ArchiveError,)),
        libarchive.stream_reader(archive) as opened,
    ):
        for entry in opened:
            if entry.isreg:
                yield os.fsdecode(entry.pathname), entry.size, blocks(entry)


@contextmanager
def _reading(location: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        reason = getattr(error, "msg", error)
        raise InputError(
            f"{location} cannot be unpacked ({reason}): delete it and fetch it again."
        ) from error
