"""The output folder: what kfds may touch in it, and how files appear there whole."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from kfds.disk import folders, locations
from kfds.errors import InputError
from kfds.store.card import Card, card
from kfds.store.card_edits import Edits, edits_in, page
from kfds.store.header import CARD, LOCK, MANIFEST, REPLACING, WORK_FOLDER, Header
from kfds.store.manifest import Manifest, read_header

SHARD_NAME = re.compile(r"(train|val|test|unused|set\d+)-\d{5,}\.tar")
CARD_TAG = b"\ntags:\n- kfds\n"


class Output:
    def __init__(self, location: str) -> None:
        self.location = location
        self.remote = locations.is_remote(location)
        self.fs, self.top = locations.filesystem(location)

    def __reduce__(self) -> tuple[type["Output"], tuple[str]]:
        return Output, (self.location,)

    @property
    def for_caller(self) -> Path | str:
        return self.location if self.remote else Path(self.location)

    def path(self, name: str) -> str:
        return f"{self.top}/{name}"

    def names(self, folder: str = "") -> list[str]:
        return folders.names_in(locations.join(self.location, folder))

    def size(self, name: str) -> int | None:
        return locations.size_of(locations.join(self.location, name))

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file(self.path(name)))

    def header(self) -> Header | None:
        """Of the finished dataset here; None if there is none, or its manifest is damaged."""
        return read_header(locations.join(self.location, MANIFEST))

    def holds(self, manifest: str) -> bool:
        """Whether that is the location of this folder's manifest."""
        here = locations.join(self.location, MANIFEST)
        return here == manifest or os.path.realpath(here) == os.path.realpath(manifest)

    def check_ours(self) -> None:
        folders.check_ours("--out", self.location, self._made_here)

    def _made_here(self, names: set[str]) -> bool:
        """A manifest that someone only put in a folder does not make the folder kfds's."""
        if WORK_FOLDER in names or MANIFEST not in names:
            return WORK_FOLDER in names
        if self.size(CARD) is not None and CARD_TAG in self.read(CARD).replace(b"\r", b""):
            return True
        try:
            shards = Manifest(self.location).header.shards
        except InputError:
            return False
        return any(self.size(shard.path) is not None for shard in shards)

    def scratch(self) -> AbstractContextManager[str]:
        """A local folder for temporary files: on the output's own disk, where it has one."""
        return folders.scratch_folder(None if self.remote else self.path(WORK_FOLDER))

    @contextmanager
    def create(self, name: str, scratch: str) -> Iterator[IO[bytes]]:
        """A file that appears under `name` only when it is complete, and not if left empty."""
        with folders.drafted(Path(self.path(name)), Path(scratch, name.replace("/", "-"))) as draft:
            with draft.open("wb") as file:
                yield file
            if not draft.stat().st_size:
                draft.unlink()
                self.remove(name)
            elif self.remote:
                self.fs.put_file(str(draft), self.path(name))
                draft.unlink()

    def write(self, name: str, data: bytes, scratch: str) -> None:
        with self.create(name, scratch) as file:
            file.write(data)

    def card_edits(self) -> Edits:
        if self.size(CARD) is None:
            return Edits()
        header = self.header()
        return edits_in(self.read(CARD), card(header) if header else None)

    def write_card(self, generated: Card, scratch: str) -> None:
        self.write(CARD, page(generated, self.card_edits()), scratch)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def move(self, name: str, new_name: str) -> None:
        if not self.remote:
            os.makedirs(os.path.dirname(self.path(new_name)), exist_ok=True)
            os.replace(self.path(name), self.path(new_name))
        else:
            self.fs.cp_file(self.path(name), self.path(new_name))
            self.remove(name)

    def remove_shards_except(self, paths: Collection[str]) -> None:
        """Only those that kfds would have named so."""
        for name in filter(SHARD_NAME.fullmatch, self.names("shards")):
            if f"shards/{name}" not in paths:
                self.remove(f"shards/{name}")

    def clear_work(self, pattern: str = "*") -> None:
        for name in self.names(WORK_FOLDER):
            if name != LOCK and f"{WORK_FOLDER}/{name}" != REPLACING and fnmatch(name, pattern):
                path = self.path(f"{WORK_FOLDER}/{name}")
                if not self.remote and os.path.isdir(path):
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    self.remove(f"{WORK_FOLDER}/{name}")
