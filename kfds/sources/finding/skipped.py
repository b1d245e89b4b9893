"""The files of a folder that are not named as videos, and whether videos hide among them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

from kfds.clips.names import stem
from kfds.common.text import plural, some
from kfds.disk import locations
from kfds.disk.folders import names_in
from kfds.disk.footage import is_video
from kfds.sources.fetching import archives
from kfds.sources.finding.files import File, Files
from kfds.store.header import MANIFEST, WORK_FOLDER

NOT_VIDEO = re.compile(
    r"\.(txt|md|pdf|html|csv|tsv|xlsx|json|jsonl|xml|ya?ml|toml|ini|db|log|py|srt|vtt|arrow"
    r"|jpe?g|png|heic|wav|mp3|m4a)"
)
PICTURES = re.compile(r"(thumb(nail)?|preview|poster|cover|screenshot|image|img|fig(ure)?|frame)s?")
SHARD = re.compile(r"[/\\]shards[/\\][^/\\]+\.tar$")
EXTENSION = re.compile(r"\.[a-z][a-z0-9]{0,6}")  # not the end of take.2 or of 10.30.15


@dataclass
class Skipped:
    videos: list[File] = field(default_factory=list)  # without an extension
    frame_folders: list[File] = field(default_factory=list)  # those that are clips
    unreachable: list[str] = field(default_factory=list)  # what may hold videos, and why
    notes: list[str] = field(default_factory=list)


def look_over(files: Files) -> Skipped:
    skipped = Skipped(unreachable=list(files.unreadable))
    suffixes = set()
    nameless = []
    folders = list(files.all_frame_folders())
    with_frames = {folder.source for folder in folders}
    for file in sorted(file for copies in files.others.values() for file in copies):
        suffix = os.path.splitext(re.sub(r"\.(gz|bz2|xz|zst)$", "", file.source.lower()))[1]
        if NOT_VIDEO.fullmatch(suffix) or _is_a_shard(file):
            continue
        if os.path.islink(file.location) and not os.path.exists(file.location):
            skipped.unreachable.append(f"{file.source} is a link to nothing")
        elif suffix in archives.ALL_SUFFIXES:
            if file.location not in files.unpacked and _holds_more_videos(file, files):
                skipped.unreachable.append(f"{file.source} is not unpacked")
        elif EXTENSION.fullmatch(suffix):
            suffixes.add(suffix)
        elif _is_footage(file):
            skipped.videos.append(file)
        elif file.source.rpartition("/")[0] not in with_frames:
            nameless.append(file.source)
    depths = {video.source.count("/") for video in (*files.all_videos(), *skipped.videos)}
    skipped.frame_folders = [folder for folder in folders if _is_a_clip(folder, files, depths)]
    if others := sorted(folder.source for folder in set(folders) - set(skipped.frame_folders)):
        skipped.notes.append(
            f"skipped {plural(len(others), 'folder')} of images beside the videos "
            f"({some(others, 3)}): if they are clips of their own, use a table"
        )
    if suffixes:
        listed = some(sorted(suffixes))
        skipped.notes.append(f"skipped {listed} files: if they are videos, use a table")
    if nameless:
        count = plural(len(nameless), "file")
        skipped.notes.append(f"skipped {count} that no decoder knows: {some(nameless)}")
    return skipped


def _is_a_shard(file: File) -> bool:
    """Of a dataset that was written into the folder of videos, and may be unfinished."""
    if not SHARD.search(file.source):
        return False
    return bool({MANIFEST, WORK_FOLDER} & set(names_in(SHARD.sub("", file.location))))


def _is_a_clip(folder: File, files: Files, video_depths: set[int]) -> bool:
    """Among videos, images may also be their frames, their thumbnails or a manual's figures."""
    name = stem(folder.source)
    return not video_depths or (
        folder.source.count("/") in video_depths
        and name not in files.videos
        and not PICTURES.fullmatch(name)
    )


def _holds_more_videos(archive: File, files: Files) -> bool:
    """An archive is often kept beside what came out of it."""
    sizes = archives.first_sizes(archive.location)
    if sizes is None:
        return not locations.is_folder(re.sub(r"(\.tar)?\.\w+$", "", archive.location))
    wanted = (name for name in sizes if not any(map(locations.is_litter, name.split("/"))))
    return not all(_is_here(name, sizes[name], files) for name in wanted if is_video(name))


def _is_here(name: str, size: int, files: Files) -> bool:
    """By size too, since every class may number its videos from 1."""
    copies = files.videos.get(stem(name), [])
    return any(locations.stamp(copy.location).size == size for copy in copies)


def _is_footage(file: File) -> bool:
    from kfds.video.container import holds_video  # most folders are spared loading FFmpeg here

    with suppress(OSError), locations.open_file(file.location) as opened:
        return holds_video(opened)
    return False
