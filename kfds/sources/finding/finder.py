"""Finding the files that a table names."""

import copy
import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from kfds.clips.names import folded, footage_name, loose, without_suffixes
from kfds.common.text import printable
from kfds.disk import footage, locations
from kfds.disk.folders import names_in
from kfds.errors import VideoError, storage_errors
from kfds.sources.finding.files import File, Files

MAX_DEPTH = 100  # a cell of prose with many slashes is no path
ANY_FOLDER = "*/"  # before a path: it may lie even in the folder of another class or split

Sources = dict[File, None]  # a set that keeps its order


class Finder:
    """Finds paths under a root with one listing per folder, forgiving case and Unicode form."""

    def __init__(self, root: str, preferred: Sequence[str] = ()) -> None:
        """Files in `preferred` folders stand in for others of their name."""
        self.root = root
        self.prefix = root.rstrip("/") + "/"
        self.preferred = preferred
        self.fs, self.top = locations.filesystem(root)
        # A store that denies a listing, as for expired credentials, may well hold the files.
        self.absent = FileNotFoundError if locations.is_remote(root) else OSError
        self.base = ""  # where relative paths start, under the root
        self.listing = cache(self._listing)
        self.folder = cache(self._resolve)
        self.files = cache(self._files)
        self.by_ending = cache(self._by_ending)
        self.by_folder = cache(self._by_folder)
        self.narrowed = cache(self._narrowed)
        self.videos_seen: list[str] = []  # in the folders that have been listed

    def beside(self, table: str) -> "Finder":
        """A finder for paths that start at this table's folder. It shares this one's listings."""
        finder = copy.copy(self)
        finder.base = table.removeprefix(self.prefix).rpartition("/")[0]
        return finder

    def exists(self, path: str) -> bool:
        return bool(self.locate(path))

    def locate(self, path: str) -> str:
        """The location of some source that the path may mean; empty if there is none."""
        path = path.replace("\\", "/")
        return self.at(path).location or next((file.location for file in self._ending_in(path)), "")

    def at(self, path: str) -> File:
        """The source at exactly this path. If there is none, its location is empty."""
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
        path = posixpath.normpath(path).removeprefix(ANY_FOLDER)
        found = self._ending_in(path)
        if len(found) < 2:
            return list(found)
        inside = self.by_folder(_ending(path))
        wishes = [*map(loose, self.preferred), f"{self.base}/", *map(loose, folders)]
        return self.narrowed(path, tuple(wish for wish in wishes if wish in inside))

    def _narrowed(self, path: str, folders: tuple[str, ...]) -> list[File]:
        found = self._ending_in(path)
        inside = self.by_folder(_ending(path))
        for wish in map(inside.__getitem__, folders):
            smaller, larger = sorted((wish, found), key=len)
            found = {file: None for file in smaller if file in larger} or found
        exact = [file for file in found if f"/{file.source}".endswith(f"/{path}")] or list(found)
        named = [file for file in exact if f"/{without_suffixes(file.source)}".endswith(f"/{path}")]
        # Of several files with the same footage, the first stands for all.
        distinct = {footage_name(file.source): file for file in reversed(named or exact)}
        return list(reversed(distinct.values()))

    def _ending_in(self, path: str) -> Sources:
        ending = _ending(posixpath.normpath(path).removeprefix(ANY_FOLDER))
        depth = ending.count("/") + 1
        return self.by_ending(depth).get(ending, {}) if depth < MAX_DEPTH else {}

    def _by_ending(self, depth: int) -> dict[str, Sources]:
        """By their last `depth` names. Videos come before the frames extracted from them."""
        videos = defaultdict[str, Sources](dict)
        frames = defaultdict[str, Sources](dict)
        files = self.files()
        for index, sources in ((videos, files.all_videos()), (frames, files.all_frame_folders())):
            for file in sources:
                index["/".join(_ending(file.source).split("/")[-depth:])][file] = None
        return frames | videos

    def _by_folder(self, ending: str) -> dict[str, Sources]:
        """Namesakes by the name of each folder that they lie in, and by its path."""
        inside: dict[str, Sources] = defaultdict(dict)
        for file in self.by_ending(ending.count("/") + 1)[ending]:
            folders = file.source.split("/")[:-1]
            for key in (*map(loose, folders), *accumulate(f"{folder}/" for folder in folders)):
                inside[key][file] = None
        return inside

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


def _ending(path: str) -> str:
    return without_suffixes(folded(path))


class Length(NamedTuple):
    frames: int
    seconds: float  # 0 for a folder of images
    fps: float = 0


def length_of(location: str) -> Length | None:
    """By a video's header, which may be wrong; None if it cannot be read."""
    from kfds.video.container import stated_length  # most builds are spared loading FFmpeg here

    with suppress(OSError, VideoError):
        if footage.is_frame_folder(location):
            return Length(len(footage.images_in(location)), 0)
        with locations.open_file(location) as file:
            return Length(*stated_length(file))
    return None
