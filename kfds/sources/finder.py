"""Finding the files that a table names."""

import copy
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from kfds import footage, locations
from kfds.errors import storage_errors
from kfds.folders import names_in
from kfds.sources.clip import folded, loose
from kfds.sources.files import File, Files, footage_name, stem, without_suffixes
from kfds.text import printable

MAX_DEPTH = 100  # a cell of prose with many slashes is no path


class Finder:
    """Finds paths under a root with one listing per folder, forgiving case and Unicode form."""

    def __init__(self, root: str, preferred: Sequence[str] = ()) -> None:
        """Files in `preferred` folders stand in for others of their name."""
        self.root, self.prefix, self.preferred = root, root.rstrip("/") + "/", preferred
        self.fs, self.top = locations.filesystem(root)
        # A store that denies a listing, as for expired credentials, may well hold the files.
        self.absent = FileNotFoundError if locations.is_remote(root) else OSError
        self.base = ""  # where relative paths start, under the root
        self.listing, self.folder = cache(self._listing), cache(self._resolve)
        self.files = cache(self._files)
        self.videos_seen: list[str] = []  # in the folders that have been listed

    def beside(self, table: str) -> "Finder":
        """The same, for paths that start at this table's folder."""
        own = copy.copy(self)
        own.base = table.removeprefix(self.prefix).rpartition("/")[0]
        return own

    def exists(self, path: str) -> bool:
        path = path.replace("\\", "/")
        return bool(self.at(path).location or self.search(path))

    def at(self, path: str) -> File:
        """Its location is empty if there is no source at this very path."""
        if path.startswith(self.prefix):
            path = path.removeprefix(self.prefix)
        elif os.path.isabs(path) and not locations.is_remote(self.root):
            path = locations.relative(path, self.root)
            if os.path.isabs(path):  # it is on another drive
                return File(f"../{printable(path)}", path if os.path.exists(path) else "")
        elif self.base:
            path = f"{self.base}/{path}"
        path = posixpath.normpath(path)
        found = self._resolve(path) if path.count("/") < MAX_DEPTH else None
        if found is None or not (footage.is_video(found) or self._is_source(self.prefix + found)):
            return File(path, "")
        return File(printable(found), self.prefix + found)

    def search(self, path: str, folders: Sequence[str] = ()) -> list[File]:
        """The sources at any depth, and with any extension, whose paths end as this one does.

        Of several, those count that lie in the named `folders`, such as the clip's class.
        """
        path = posixpath.normpath(path)
        ending, exact = "/" + without_suffixes(folded(path)), "/" + path
        found = self.files().named(stem(path))
        found = [f for f in found if f"/{without_suffixes(folded(f.source))}".endswith(ending)]
        if len(found) < 2:
            return found
        wishes: list[Callable[[str], bool]] = [
            *(_is_in(name) for name in self.preferred),
            lambda source: source.startswith(f"{self.base}/"),
            *map(_is_in, folders),
            lambda source: f"/{source}".endswith(exact),
            lambda source: f"/{without_suffixes(source)}".endswith(exact),
        ]
        for wish in wishes:
            found = [file for file in found if wish(file.source)] or found
        return list({footage_name(file.source): file for file in reversed(found)}.values())[::-1]

    def sources_in_sight(self, is_videos_folder: bool) -> list[str]:
        """A table's own folder, or a bucket, may hold anything, and is not walked just for this."""
        is_walked = self.files.cache_info().currsize > 0
        if is_walked or (is_videos_folder and not locations.is_remote(self.root)):
            return [file.source for file in self.files().all_videos()]
        return self.videos_seen

    def _files(self) -> Files:
        files = Files(self.root)
        with suppress(self.absent):  # its clips are then absent
            files.add_folder(self.root)
        return files

    def _is_source(self, location: str) -> bool:
        if not locations.is_folder(location):
            return True
        names = names_in(location)
        return any(map(footage.is_numbered_image, names)) and not any(map(footage.is_video, names))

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
        with suppress(self.absent), storage_errors():
            for entry in self.fs.ls(posixpath.join(self.top, folder), detail=False):
                name = entry.rstrip("/").rpartition("/")[2]
                listing[folded(name)].append(name)
                if footage.is_video(name) and not locations.is_litter(name):
                    self.videos_seen.append(printable(posixpath.join(folder, name)))
        return listing


def _is_in(folder: str) -> Callable[[str], bool]:
    return lambda source: loose(folder) in map(loose, source.split("/")[:-1])
