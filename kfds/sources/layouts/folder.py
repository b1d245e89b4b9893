"""A folder per class, with or without split folders; or unlabelled videos."""

import os
import re
from collections import Counter, defaultdict

from kfds.errors import InputError
from kfds.sources.clip import Clip, Listing, make_key, normal
from kfds.sources.files import Files
from kfds.sources.labels import SPLIT_NAMES, number_classes
from kfds.sources.recipe import Recipe
from kfds.text import plural, some

UCF_STYLE = re.compile(r"(v_.+_g\d+)_c\d+\.\w+", re.IGNORECASE)
NOT_VIDEO = re.compile(
    r"|\.(txt|md|pdf|html|csv|tsv|xlsx|json|jsonl|xml|ya?ml|toml|ini|db|log|py|srt|vtt|arrow"
    r"|jpe?g|png|heic|wav|mp3|m4a|zip|rar|tar|gz)"
)


def read(recipe: Recipe, files: Files) -> Listing:
    videos = sorted(files.all_videos())
    folders = _without_wrappers([normal(file.source).split("/")[:-1] for file in videos])
    depth = _split_depth(folders)
    splits = ["train" if depth is None else SPLIT_NAMES[f.pop(depth).lower()] for f in folders]
    folders = _without_wrappers(folders)
    subfolders = _subfolders(folders)
    sizes = Counter((split, *path[:2]) for path, split in zip(folders, splits, strict=True))
    clips = []
    for file, path, split in zip(videos, folders, splits, strict=True):
        group = normal(file.source)
        if match := UCF_STYLE.fullmatch(group.rpartition("/")[2]):
            group = match[1]
        elif len(path) > 1 and len(subfolders[path[0]]) > 1:
            # Folders of one video each are often numbered anew in every split.
            numbered = depth is not None and sizes[split, *path[:2]] == 1
            group = group if numbered else f"{path[0]}/{path[1]}"
        clips.append(
            Clip(
                name=file.source,
                key=make_key(file.source),
                class_name=path[0] if path else "",
                group=group,
                splits=(split,),
                **file._asdict(),
            )
        )
    listing = Listing(clips, number_classes(clips, recipe.classes), has_splits=depth is not None)
    if listing.class_names and (loose := [clip.source for clip in clips if clip.label < 0]):
        listing.notes.append(f"{plural(len(loose), 'video')} in no class folder: {some(loose)}")
    others = {os.path.splitext(name)[1] for name in files.others}
    if unknown := sorted(suffix for suffix in others if not NOT_VIDEO.fullmatch(suffix)):
        listing.notes.append(f"skipped {some(unknown)} files: if they are videos, use a table")
    return listing


def _subfolders(folders: list[list[str]]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for path in folders:
        if len(path) > 1:
            found[path[0]].add(path[1])
    return found


def _without_wrappers(folders: list[list[str]]) -> list[list[str]]:
    """Drop leading folders that hold everything, as unpacking an archive leaves them."""
    while (
        folders
        and all(len(path) > 1 and path[0] == folders[0][0] for path in folders)
        and folders[0][0].lower() not in SPLIT_NAMES
    ):
        folders = [path[1:] for path in folders]
    return folders


def _split_depth(folders: list[list[str]]) -> int | None:
    """The level at which every folder is named for a split, if there is one."""
    for depth in (0, 1):
        names = {path[depth].lower() if len(path) > depth else "" for path in folders}
        others = names - SPLIT_NAMES.keys()
        if names and not others:
            return depth
        # One alone may be a class, as trains are filmed too; not if its siblings share its folders.
        inner = _subfolders([[name.lower() for name in path[depth:]] for path in folders])
        alike = any(len(inner[a] & inner[b]) > 1 for a in names - others for b in others)
        if len(names - others) > 1 or alike:
            strays = some(sorted(name or "loose files" for name in others))
            raise InputError(
                f"Split folders lie beside other videos ({strays}): move those into a folder "
                "named train, val or test, or out of --root."
            )
    return None
