"""Finding the files that a table names."""

import os
import posixpath
from collections import defaultdict
from contextlib import suppress
from functools import cache

from kfds import locations
from kfds.sources.clip import folded
from kfds.text import printable

MAX_DEPTH = 100  # a cell of prose with many slashes is no path


class Finder:
    """Finds paths under a root with one listing per folder, forgiving case and Unicode form."""

    def __init__(self, root: str) -> None:
        self.root, self.prefix = root, root.rstrip("/") + "/"
        self.fs, self.top = locations.filesystem(root)
        self.listing, self.folder = cache(self._listing), cache(self._resolve)

    def find(self, path: str) -> tuple[str, str]:
        """(path relative to the root, location); the location is empty if there is no such file."""
        if path.startswith(self.prefix):
            path = path.removeprefix(self.prefix)
        elif os.path.isabs(path) and not locations.is_remote(self.root):
            path = os.path.relpath(path, self.root).replace(os.sep, "/")
        path = posixpath.normpath(path)
        found = self._resolve(path) if path.count("/") < MAX_DEPTH else None
        return (path, "") if found is None else (printable(found), self.prefix + found)

    def _resolve(self, path: str) -> str | None:
        """The path as it is spelled on disk."""
        parent, _, name = path.rpartition("/")
        folder = self.folder(parent) if parent else ""
        if folder is None:
            return None
        names = [name] if name == ".." else self.listing(folder).get(folded(name), [])
        if name not in names and len(names) != 1:
            return None
        return f"{folder}/{name if name in names else names[0]}".removeprefix("/")

    def _listing(self, folder: str) -> dict[str, list[str]]:
        listing = defaultdict(list)
        with suppress(OSError):
            for entry in self.fs.ls(posixpath.join(self.top, folder), detail=False):
                name = entry.rstrip("/").rpartition("/")[2]
                listing[folded(name)].append(name)
        return listing
