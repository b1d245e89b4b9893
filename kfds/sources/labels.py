"""Class and split names as users write them."""

import re
from collections.abc import Iterable

from kfds.errors import InputError
from kfds.sources.clip import Clip
from kfds.text import some

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "unused": "unused",
}


def words(name: str) -> list[str]:
    """The words and numbers of train_set, TrainSet2 or trainset, in lower case."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<!\d)(?=\d)|(?<=\d)(?!\d)", " ", name).lower()
    parted = re.sub(
        r"\b(train|training|test|testing|val|validation)(?=set|data|vid)", r"\1 ", parted
    )
    return re.findall(r"mp4|[^\W_]+", parted.replace("mp 4", "mp4"))


def unlabelled_among_labelled(clips: list[Clip]) -> list[Clip]:
    """A whole split may lack labels, as a challenge's test clips do. A few clips are a slip."""
    labelled = {clip.splits for clip in clips if clip.class_name} - {("unused",)}
    return [clip for clip in clips if not clip.class_name and clip.splits in labelled]


def number_classes(clips: list[Clip], declared: list[str]) -> list[str]:
    """Label the clips, by the recipe's classes if it has any, else by sorted name."""
    found = {clip.class_name for clip in clips} - {""}
    names = declared or _sorted(found)
    if unknown := sorted(found - set(names)):
        raise InputError(f"The recipe's classes do not include {some(unknown)}.")
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"The classes {other!r} and {name!r} differ only in case: spell them alike, "
                "or rename one."
            )
    labels = {name: label for label, name in enumerate(names)}
    for clip in clips:
        clip.label = labels.get(clip.class_name, -1)
    return names


def _sorted(names: Iterable[str]) -> list[str]:
    """Numbers by value, so that labels 0 to 10 keep their numbers; other names as `sorted`."""
    ordered = sorted(names)
    if all(name.isascii() and name.isdigit() for name in ordered):
        ordered.sort(key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))
    return ordered
