"""HMDB51: a list per class and fold, each line a file name and a split code."""

import re

from kfds.clips.clip import Clip, Listing
from kfds.clips.keys import make_key
from kfds.clips.names import stem
from kfds.errors import InputError
from kfds.sources.finding.files import Files, MissingAnnotations, numbered_lines
from kfds.sources.recipe import Recipe

FOLDS = (1, 2, 3)
CODES = {"0": "unused", "1": "train", "2": "test"}
LINE = re.compile(r'"?(.+)\.avi"?[\s,;]+"?([012])[\s,;"]*', re.IGNORECASE)


def read(recipe: Recipe, files: Files) -> Listing:
    clips = []
    for label, class_name in enumerate(recipe.classes):
        folds = [_read_list(files, f"{class_name}_test_split{fold}.txt") for fold in FOLDS]
        if not folds[0] or any(fold.keys() != folds[0].keys() for fold in folds):
            raise InputError(f"The three lists of {class_name} must name the same clips.")
        for identity, (name, _) in folds[0].items():
            file = files.video(name)
            original_video = name.rpartition(f"_{class_name}_")[0] or name
            clips.append(
                Clip(
                    name=name,
                    key=make_key(f"{name}.avi"),
                    label=label,
                    class_name=class_name,
                    group=f"{class_name}/{original_video}",
                    splits=tuple(fold[identity][1] for fold in folds),
                    **(file._asdict() if file else {}),
                )
            )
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
