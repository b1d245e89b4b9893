"""Class and split names as users write them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from kfds.clips.clip import Clip
from kfds.clips.names import NUMBER_PADDING, loose
from kfds.clips.segments import with_classes
from kfds.common.text import some
from kfds.errors import InputError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "unused": "unused",
}
SPLIT_WORDS = SPLIT_NAMES | {"eval": "val"}
# Words that say nothing of what a file or a folder holds.
FILLER = re.compile(
    r"datasets?|data|videos?|vids|clips|sets?|files|split|fold|part|batch|raw|mp4s?|avi|media"
    r"|lists?|labels?|annotations?|answers"
)

HEADING_WORDS = {
    *("label", "labels", "class", "classes", "category", "categories", "action", "actions"),
    *("name", "names", "list", "id", "index"),
}


class ClassList(NamedTuple):
    """What --class-names gives."""

    file_name: str
    names: dict[int, str]  # by the number that tables use for each, in that order
    is_unnumbered: bool = False  # so its first line may be a heading


def words(name: str) -> list[str]:
    """The words and numbers of train_set, TrainSet2 or trainset, in lower case."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<!\d)(?=\d)|(?<=\d)(?!\d)", " ", name).lower()
    parted = re.sub(
        r"\b(train|training|test|testing|val|validation)(?=set|data|vid|list)", r"\1 ", parted
    )
    return re.findall(r"mp4|[^\W_]+", parted.replace("mp 4", "mp4"))


def split_word(name: str) -> str | None:
    """The one split that any word of a name speaks of, whatever the others are."""
    named = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
    return named.pop() if len(named) == 1 else None


def split_named(name: str) -> str | None:
    """The split that a name is plainly that of: test, TrainSet, val_list01 or ucf101_test.

    Other words may come before it only as a dataset's name that ends in a number. So
    driving_test_2024 is none.
    """
    telling = [word for word in words(name) if not FILLER.fullmatch(word)]
    if not (split := split_word(name)):
        return None
    at = next(place for place, word in enumerate(telling) if word in SPLIT_WORDS)
    is_plain = all(map(str.isdecimal, telling[max(0, at - 1) : at] + telling[at + 1 :]))
    return split if is_plain else None


def splits_of_siblings(names: Iterable[str]) -> dict[str, str]:
    """For names that differ only in their splits, as my_train and my_test do."""
    siblings: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if split := split_word(name):
            siblings[tuple(word for word in words(name) if word not in SPLIT_WORDS)][name] = split
    paired = (splits for splits in siblings.values() if len(set(splits.values())) > 1)
    return {name: split for splits in paired for name, split in splits.items()}


def unlabelled_among_labelled(clips: list[Clip]) -> list[Clip]:
    """A whole split may lack labels, as a challenge's test clips do. A few clips are a slip."""
    labelled = {clip.annotation.splits for clip in clips if clip.annotation.class_name}
    labelled.discard(("unused",))
    return [c for c in clips if not c.annotation.class_name and c.annotation.splits in labelled]


def renamed_classes(clips: list[Clip], new_names: Mapping[str, str]) -> list[Clip]:
    changed = {old: new for old, new in new_names.items() if old != new}
    return [with_classes(clip, changed) for clip in clips] if changed else clips


def settle_classes(
    clips: list[Clip], declared: list[str], listed: ClassList | None = None
) -> tuple[list[Clip], list[str]]:
    """The clips with their classes as declared, and the classes in order: declared, else sorted."""
    found = {name for clip in clips for name in clip.annotation.class_names}
    names = declared or _sorted(found)
    if declared:
        meant = _declared_for(found, declared, list(listed.names) if listed else [])
        if listed and listed.is_unnumbered:
            _check_first_is_a_class(meant, listed)
        clips = renamed_classes(clips, meant)
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(_plainest(name), name)) != name:
            raise InputError(
                f"The classes {other!r} and {name!r} differ only in case, spacing or a full stop: "
                "spell them alike, or rename one."
            )
    return clips, names


def _check_first_is_a_class(meant: dict[str, str], listed: ClassList) -> None:
    """It is if a label spells it, or the numbers need every line, or nothing speaks against it."""
    (first, *others), used = listed.names.values(), set(meant.values())
    are_numbers = all(map(str.isdecimal, meant))
    if not used or (others[-1] if are_numbers else first) in used:
        return
    marks = (r"^[^\W\d_a-z]", " ")  # it alone may have a capital, or a space
    stands_out = any(
        re.search(m, first) and not any(re.search(m, o) for o in others) for m in marks
    )
    is_one_too_many = are_numbers and len(used) == len(others) > 1
    if stands_out or is_one_too_many or first.endswith(":") or HEADING_WORDS & set(words(first)):
        raise InputError(
            f"The first line of {listed.file_name}, {first!r}, may be a heading or a class. If it "
            f'is a heading, put "# " before it. If not, number the lines, as in "0 {first}".'
        )


def _plainest(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _declared_for(found: set[str], declared: list[str], numbers: Sequence[int]) -> dict[str, str]:
    """The class that each label means: by its number, or by its name however it is spelled."""
    alike = Counter(map(loose, declared))
    by_name = {loose(name): name for name in declared if alike[loose(name)] == 1}
    exact = set(declared)
    named = {label: label if label in exact else by_name.get(loose(label)) for label in found}
    by_number = dict(zip(map(str, numbers or range(len(declared))), declared, strict=True))
    numbered = {label: by_number.get(NUMBER_PADDING.sub("", label)) for label in found}
    readings = (numbered, named) if numbers else (named, numbered)
    best = min(readings, key=lambda reading: list(reading.values()).count(None))
    if unknown := _sorted(label for label in found if best[label] is None):
        first, last = min(map(int, by_number)), max(map(int, by_number))
        raise InputError(
            f"The classes ({some(declared, 3)}; numbered {first} to {last}) do not include the "
            f"labels {some(unknown)}."
        )
    return {label: name for label, name in best.items() if name}


def _sorted(names: Iterable[str]) -> list[str]:
    """Numbers by value, so that labels 0 to 10 keep their numbers; other names as `sorted`."""
    ordered = sorted(names)
    if all(re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", name) for name in ordered):
        ordered.sort(key=Decimal)
    return ordered
