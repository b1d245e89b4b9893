"""Class and split names as users write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from kfds.errors import InputError
from kfds.sources.clip import NUMBER_PADDING, Clip, loose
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
        r"\b(train|training|test|testing|val|validation)(?=set|data|vid|list)", r"\1 ", parted
    )
    return re.findall(r"mp4|[^\W_]+", parted.replace("mp 4", "mp4"))


def split_in_name(name: str) -> str | None:
    """The one split that a name such as kinetics_val.csv or trainlist01.txt speaks of."""
    known = SPLIT_NAMES | {"eval": "val"}
    named = {known[word] for word in words(name) if word in known}
    return named.pop() if len(named) == 1 else None


def unlabelled_among_labelled(clips: list[Clip]) -> list[Clip]:
    """A whole split may lack labels, as a challenge's test clips do. A few clips are a slip."""
    labelled = {clip.splits for clip in clips if clip.class_name} - {("unused",)}
    return [clip for clip in clips if not clip.class_name and clip.splits in labelled]


def number_classes(
    clips: list[Clip], declared: list[str], numbers: Sequence[int] = ()
) -> list[str]:
    """Label the clips, by the declared classes if there are any, else by sorted name.

    `numbers` are those that a list of class names gives its classes.
    """
    found = {clip.class_name for clip in clips} - {""}
    names = declared or _sorted(found)
    if declared:
        meant = _declared_for(found, declared, numbers)
        for clip in clips:
            clip.class_name = meant.get(clip.class_name, "")
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(_plainest(name), name)) != name:
            raise InputError(
                f"The classes {other!r} and {name!r} differ only in case, spacing or a full stop: "
                "spell them alike, or rename one."
            )
    labels = {name: label for label, name in enumerate(names)}
    for clip in clips:
        clip.label = labels.get(clip.class_name, -1)
    return names


def _plainest(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _declared_for(found: set[str], declared: list[str], numbers: Sequence[int]) -> dict[str, str]:
    """The class that each label means: by its number, or by its name however it is spelled."""
    alike = Counter(map(loose, declared))
    by_name = {loose(name): name for name in declared if alike[loose(name)] == 1}
    exact = set(declared)
    named = {own: own if own in exact else by_name.get(loose(own)) for own in found}
    by_number = dict(zip(map(str, numbers or range(len(declared))), declared, strict=True))
    numbered = {own: by_number.get(NUMBER_PADDING.sub("", own)) for own in found}
    readings = (numbered, named) if numbers else (named, numbered)
    best = min(readings, key=lambda reading: list(reading.values()).count(None))
    if unknown := _sorted(own for own in found if best[own] is None):
        first, last = min(map(int, by_number)), max(map(int, by_number))
        raise InputError(
            f"The classes ({some(declared, 3)}; numbered {first} to {last}) do not include the "
            f"labels {some(unknown)}."
        )
    return {own: name for own, name in best.items() if name}


def _sorted(names: Iterable[str]) -> list[str]:
    """Numbers by value, so that labels 0 to 10 keep their numbers; other names as `sorted`."""
    ordered = sorted(names)
    if all(name.isascii() and name.isdigit() for name in ordered):
        ordered.sort(key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))
    return ordered
