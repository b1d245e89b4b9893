"""HMDB51: a list per class and fold, each line a file name and a split code."""

import re

from kfds.clips.clip import Annotation, Clip
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.clips.names import stem
from kfds.errors import InputError
from kfds.sources.finding.files import Files, MissingAnnotations, footage_in, numbered_lines
from kfds.sources.recipe import Recipe

FOLDS = (1, 2, 3)
CODES = {"0": "unused", "1": "train", "2": "test"}
LINE = re.compile(r'"?(.+)\.avi"?[\s,;]+"?([012])[\s,;"]*', re.IGNORECASE)


def read(recipe: Recipe, files: Files) -> Listing:
    clips = []
    for class_name in recipe.classes:
        folds = [_read_list(files, f"{class_name}_test_split{fold}.txt") for fold in FOLDS]
        if not folds[0] or any(fold.keys() != folds[0].keys() for fold in folds):
            raise InputError(f"The three lists of {class_name} must name the same clips.")
        for identity, (name, _) in folds[0].items():
            original_video = name.rpartition(f"_{class_name}_")[0] or name
            annotation = Annotation(
                class_name=class_name,
                group=f"{class_name}/{original_video}",
                splits=tuple(fold[identity][1] for fold in folds),
            )
            footage = footage_in(files.video(name), name)
            clips.append(Clip(make_key(f"{name}.avi"), footage, annotation))
    return Listing(clips, recipe.classes, len(FOLDS))


def _read_list(files: Files, list_name: str) -> dict[str, tuple[str, str]]:
    """Folded name -> (name, split)."""
    file = files.annotation(list_name)
    if file is None:
        raise MissingAnnotations(list_name)
    listed = {}
    for place, line in numbered_lines(file):
        match = LINE.fullmatch(line)
        if not match:
            raise InputError(f"{place}: expected an .avi name, then 0, 1 or 2, not {line[:80]!r}.")
        if stem(match[1]) in listed:
            raise InputError(f"{place}: {match[1]} is listed twice.")
        listed[stem(match[1])] = match[1], CODES[match[2]]
    return listed
