"""Checking a dataset's shards against its manifest."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from kfds.common.text import plural
from kfds.disk import locations
from kfds.disk.folders import names_in
from kfds.options.base import takes
from kfds.options.datasets import DatasetOptions
from kfds.store.formats.base import Format, Parts
from kfds.store.header import LOCK, REPLACING, WORK_FOLDER, Shard
from kfds.store.manifest import Manifest
from kfds.store.row import Row

NAMES_LEFT = (
    "an unfinished build has left files here that may hold names or private fields: run it again "
    "before you share this folder"
)


@dataclass(frozen=True)
class Verification:
    clips: int
    shards: int
    problems: list[str]  # a line for each damaged part

    @property
    def intact(self) -> bool:
        return not self.problems

    @property
    def summary(self) -> str:
        lines = [f"damaged: {problem}" for problem in self.problems]
        return (
            "\n".join(lines)
            or f"intact: {plural(self.clips, 'clip')} in {plural(self.shards, 'shard')}"
        )


@takes(DatasetOptions)
def verify(options: DatasetOptions) -> Verification:
    """Check a dataset's hashes, and its shards against its manifest.

    Damage is in the result's `problems`. Only a manifest that cannot be read raises InputError.
    """
    manifest = Manifest(options.dataset)
    return Verification(len(manifest), len(manifest.header.shards), list(_problems(manifest)))


def may_hold_names(manifest: Manifest) -> bool:
    """Whether files with what the dataset leaves out may still lie beside it."""
    settings = manifest.header.settings
    if not (settings.anonymize or settings.metadata is not None):
        return False
    work = locations.join(manifest.folder, WORK_FOLDER)
    return locations.is_folder(work) and bool(set(names_in(work)) - {LOCK})


def is_whole(folder: str, shard: Shard, hashed: bool) -> bool:
    location = locations.join(folder, shard.path)
    return locations.size_of(location) == shard.size and (
        not hashed or locations.sha256(location) == shard.sha256
    )


def _problems(manifest: Manifest) -> Iterator[str]:
    header = manifest.header
    if not manifest.is_intact():
        yield "manifest.arrow: its contents do not match their SHA-256"
    if may_hold_names(manifest):
        yield f"{WORK_FOLDER}: {NAMES_LEFT}"
    shards = {shard.path: shard for shard in header.shards}
    unvisited = dict(shards)
    for path, rows in groupby(manifest, key=lambda row: row.shard):
        if path is not None:
            unvisited.pop(path, None)
            problems = _check_shard(manifest, shards[path], list(rows))
            yield from (f"{path}: {problem}" for problem in problems)
    yield from (f"{path}: no row of the manifest is in it" for path in unvisited)
    fs, folder = locations.filesystem(locations.join(manifest.folder, "shards"))
    # An update that has not finished may have left shards of the other dataset beside these.
    updating = locations.size_of(locations.join(manifest.folder, REPLACING)) is not None
    if shards and not updating and fs.isdir(folder):
        for found in sorted(fs.ls(folder, detail=False)):
            name = "shards/" + found.rpartition("/")[2]
            if name.endswith(".tar") and name not in shards:
                yield f"{name}: not in the manifest"


def _check_shard(manifest: Manifest, shard: Shard, rows: list[Row]) -> Iterator[str]:
    location = locations.join(manifest.folder, shard.path)
    size = locations.size_of(location)
    if size is None:
        yield "missing"
        return
    if size != shard.size:
        yield f"{size:,} bytes, where the manifest says {shard.size:,}"
    elif locations.sha256(location) != shard.sha256:
        yield "its SHA-256 is not the manifest's"
    try:
        with locations.open_file(location) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            members = {member.name: member for member in tar}
            for row in rows:
                if problem := _check_sample(tar, members, row, manifest.header.format):
                    yield f"{row.key}: {problem}"
            keys = {name.partition(".")[0] for name in members} - {row.key for row in rows}
            yield from (f"{key}: not in the manifest" for key in sorted(keys))
    except tarfile.TarError as error:
        yield f"not a whole tar file ({error})"


def _check_sample(
    tar: tarfile.TarFile, members: dict[str, tarfile.TarInfo], row: Row, format: Format
) -> str | None:
    def read(extension: str) -> bytes:
        member = members[f"{row.key}.{extension}"]
        file = tar.extractfile(member) if member.isfile() else None
        if file is None:
            raise KeyError(member.name)
        return file.read()

    try:
        stored = json.loads(read("json"))
        if int(read("cls")) != row.label or any(
            stored[k] != v for k, v in row.sample_json().items()
        ):
            return "its label or JSON differs from the manifest"
        frames = members[f"{row.key}.{format.member}"]
        if (frames.offset_data, frames.size) != (row.offset, row.size):
            return "its frames are not where the manifest says"
        member = read(format.member)
        Parts.whole(member).check(format.extents(row, range(len(row.frame_indices))))
        return format.check_member(row, member)
    except (KeyError, TypeError, ValueError) as error:
        return f"a member is missing or damaged ({error})"
