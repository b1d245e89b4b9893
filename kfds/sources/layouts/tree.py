"""What the folders above each video mean: a wrapper, a split, a class or a group."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import NamedTuple

from kfds.errors import InputError
from kfds.sources.labels import SPLIT_NAMES, words
from kfds.text import some

Folders = tuple[str, ...]

# Words that say nothing of what a folder's videos show.
FILLER = re.compile(r"(data)?sets?|data|videos?|vids|clips|files|split|raw|mp4s?|avi|media")
# Trains are filmed too, and some things are valid. Nothing is filmed "val".
NEVER_A_CLASS = ("test", "testing", "val", "validation")


class Place(NamedTuple):
    split: str  # empty without split folders
    class_name: str
    subfolder: str


class Parted(NamedTuple):
    """A path, parted at its split folder."""

    above: Folders
    split: str
    below: Folders


def read_tree(sources: list[str], declared: Collection[str]) -> list[Place]:
    """`declared` are the recipe's classes, which are never taken for anything else."""
    folders = [source.rpartition("/")[0] for source in sources]
    paths = {folder: tuple(filter(None, folder.split("/"))) for folder in folders}
    parted = _without_repeats(_parted(set(paths.values()), declared), declared)
    wrappers = _count_wrappers([part.above + part.below for part in parted.values()])
    places, subfolders = {}, defaultdict(set)
    for path, (above, split, below) in parted.items():
        class_name, subfolder, *_ = *(above + below)[wrappers:], "", ""
        # In class/subfolder/split, the user has divided each subfolder on purpose.
        places[path] = Place(split, class_name, "" if len(above) > wrappers + 1 else subfolder)
        subfolders[class_name].add(subfolder)
    for name, own in subfolders.items():
        if name not in declared and len(own - {""}) > 1 and _is_filler(name):
            others = some(sorted(other or "loose files" for other in subfolders if other != name))
            raise InputError(
                f"The folder {name} seems to hold the classes, but videos lie beside it too "
                f"({others}): pass that folder as --root, or move the others."
            )
    return [places[paths[folder]] for folder in folders]


def _parted(paths: set[Folders], declared: Collection[str]) -> dict[Folders, Parted]:
    """Every path has a split folder, or none has."""
    splits = _split_names(paths, declared)
    parted = {}
    for path in paths:
        depth = next((depth for depth, name in enumerate(path) if name in splits), None)
        if depth is not None:
            parted[path] = Parted(path[:depth], splits[path[depth]], path[depth + 1 :])
    if len(parted) == len(paths):
        return parted
    if _may_be_a_class(parted, paths - parted.keys()):
        return {path: Parted((), "", path) for path in paths}
    named = sorted({"/".join(path[: len(part.above) + 1]) for path, part in parted.items()})
    strays = sorted("/".join(path) or "loose files" for path in paths - parted.keys())
    raise InputError(
        f"Split folders ({some(named, 3)}) lie beside other videos ({some(strays)}): move those "
        "into a folder named train, val or test, or out of --root; or list the videos in a table."
    )


def _split_names(paths: set[Folders], declared: Collection[str]) -> dict[str, str]:
    """Such as train, test_set, and ucf_train beside ucf_test; not train_station."""
    splits = {}
    affixed: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)  # by the other words
    parents = {name for path in paths for name in path[:-1]}
    for name in {name for path in paths for name in path} - set(declared):
        named = [SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES]
        rest = tuple(word for word in words(name) if word not in SPLIT_NAMES)
        if len(named) == 1 and all(FILLER.fullmatch(word) or word.isdecimal() for word in rest):
            splits[name] = named[0]
        elif len(named) == 1:
            affixed[rest][name] = named[0]
    shared = _with_shared_subfolders(paths)
    for own in affixed.values():
        # The classes weight_training and weight_testing would hold videos, not folders.
        paired = len(set(own.values())) > 1 and (own.keys() <= parents or "test" in own.values())
        splits |= {name: split for name, split in own.items() if paired or name in shared}
    return splits


def _with_shared_subfolders(paths: set[Folders]) -> set[str]:
    """Folders with a split in their name, whose subfolders recur in one named for another split."""
    inside = defaultdict(set)
    for path in paths:
        for name, inner in pairwise(path):
            for split in {SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES}:
                inside[name, split].add(inner)
    return {
        name
        for (name, split), own in inside.items()
        if any(split != other and len(own & theirs) > 1 for (_, other), theirs in inside.items())
    }


def _may_be_a_class(parted: dict[Folders, Parted], others: Iterable[Folders]) -> bool:
    """Whether the one folder that is named like a split shows what its name says."""
    folders = {path[: len(part.above) + 1] for path, part in parted.items()}
    if len(folders) != 1:
        return not folders
    (folder,) = folders
    if folder[-1].lower() in NEVER_A_CLASS or any(map(FILLER.fullmatch, words(folder[-1]))):
        return False
    depth = len(folder)
    inside: dict[Folders, set[str]] = defaultdict(set)
    for path in (*parted, *others):
        inside[path[:depth]].update(path[depth : depth + 1])
    # As in train/cat, train/dog, eval/cat, eval/dog.
    return not any(len(own & inside[folder]) > 1 for top, own in inside.items() if top != folder)


def _without_repeats(
    parted: dict[Folders, Parted], declared: Collection[str]
) -> dict[Folders, Parted]:
    """Drop a folder that holds all of a split and only names it again, as in train/train/cat."""
    by_split = defaultdict(list)
    for path, part in parted.items():
        by_split[path[: len(part.above) + 1] if part.split else ()].append(path)
    for top, paths in by_split.items():
        while top and len(firsts := {parted[path].below[:1] for path in paths}) == 1:
            name = "".join(firsts.pop())
            again = parted[paths[0]].split in map(SPLIT_NAMES.get, words(name))
            deeper = all(len(parted[path].below) > 1 for path in paths)
            if name in declared or not (_is_filler(name) or name == top[-1] or (again and deeper)):
                break
            parted |= {path: parted[path]._replace(below=parted[path].below[1:]) for path in paths}
    return parted


def _count_wrappers(paths: list[Folders]) -> int:
    """Leading folders that hold everything, as unpacking an archive leaves them."""
    count = 0
    while paths and all(path[count:] and path[count] == paths[0][count] for path in paths):
        # The last folder is the class, unless other videos have classes below it.
        if all(len(path) == count + 1 for path in paths):
            break
        count += 1
    return count


def _is_filler(name: str) -> bool:
    return bool(words(name)) and all(map(FILLER.fullmatch, words(name)))
