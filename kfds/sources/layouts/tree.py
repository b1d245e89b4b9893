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
WRAPPER = re.compile(r"datasets?|data|videos?|vids|clips")
FILLER = re.compile(rf"{WRAPPER.pattern}|sets?|files|split|fold|part|batch|raw|mp4s?|avi|media")
PAIRS = ({"train", "test"}, {"train", "val"}, {"training", "testing"}, {"training", "validation"})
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
    places = {}
    for path, (above, split, below) in parted.items():
        class_name, *deeper = (above + below)[wrappers:] or ("",)
        if len(above) > wrappers and _is_filler(class_name) and class_name[-1].isdecimal():
            raise InputError(f"{class_name} seems to be one of several folds: pass one as --root.")
        # In class/subfolder/split, the user has divided each subfolder on purpose.
        divided = len(above) > wrappers + 1
        subfolder = next((name for name in deeper if not _is_filler(name, numbered=False)), "")
        places[path] = Place(split, class_name, "" if divided else subfolder)
    found = [places[paths[folder]] for folder in folders]
    _check_classes(found, sources, declared)
    return found


def _check_classes(places: list[Place], sources: list[str], declared: Collection[str]) -> None:
    """A stray video beside the folder that holds the classes would make that folder a class."""
    subfolders = defaultdict(set)
    for place in set(places):
        subfolders[place.class_name].add(place.subfolder)
    nested = [name for name, own in subfolders.items() if len(own - {""}) > 1]
    for name in set(nested) - set(declared) if len(subfolders) > 1 else ():
        wraps = any(map(WRAPPER.fullmatch, words(name))) and (len(nested) == 1 or _is_filler(name))
        if not wraps and len(nested) == 1:
            beside = [s for s, p in zip(sources, places, strict=True) if p.class_name != name]
            flat = not any(subfolders[other] - {""} for other in subfolders if other != name)
            wraps = (flat and len(beside) == 1) or all(
                source.lower().endswith(".gif") for source in beside
            )
        if wraps:
            others = some(sorted(other or "loose files" for other in subfolders if other != name))
            raise InputError(
                f"The folder {name} seems to hold the classes, but videos lie beside it too "
                f"({others}): pass that folder as --root, or move the others."
            )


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
    for own in affixed.values():
        # The classes covid_test and covid_training would hold videos, not folders.
        spelled = {word for name in own for word in words(name)}
        plain = any(pair <= spelled for pair in PAIRS)
        if len(set(own.values())) > 1 and (plain or own.keys() <= parents):
            splits |= own
    if unsure := sorted(_with_shared_subfolders(paths) - splits.keys() - set(declared)):
        raise InputError(
            f"The folders {some(unsure)} may be splits or classes: name them train, val or test, "
            "or list the videos in a table."
        )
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
    tops = [top for top in inside if top != folder]
    if inside[folder] and not any(inside[top] for top in tops):  # train/cat beside a flat eval
        return False
    # As in train/cat, train/dog, eval/cat, eval/dog.
    return not any(len(inside[top] & inside[folder]) > 1 for top in tops)


def _without_repeats(
    parted: dict[Folders, Parted], declared: Collection[str]
) -> dict[Folders, Parted]:
    """Drop a folder that holds all of a split and only names it again, as in train/train/cat."""
    by_split = defaultdict(list)
    for path, part in parted.items():
        by_split[path[: len(part.above) + 1] if part.split else ()].append(path)
    first_levels = [{parted[path].below[:1] for path in paths} for paths in by_split.values()]
    classes = {"".join(name) for names in first_levels if len(names) > 1 for name in names}
    for top, paths in by_split.items():
        while top and len(firsts := {parted[path].below[:1] for path in paths}) == 1:
            name = "".join(firsts.pop())
            again = parted[paths[0]].split in map(SPLIT_NAMES.get, words(name))
            deeper = all(len(parted[path].below) > 1 for path in paths)
            if name in declared or (name in classes and not deeper):
                break
            if not (_is_filler(name) or name == top[-1] or (again and deeper)):
                break
            parted |= {path: parted[path]._replace(below=parted[path].below[1:]) for path in paths}
    return parted


def _count_wrappers(paths: list[Folders]) -> int:
    """Leading folders that hold everything, as unpacking an archive leaves them."""
    count = 0
    while paths and all(path[count:] and path[count] == paths[0][count] for path in paths):
        # A folder with videos of its own is the class, unless it has several classes below it.
        below = {path[count + 1 : count + 2] for path in paths}
        if () in below and len(below) < 3 and not _is_filler(paths[0][count]):
            break
        if below == {()}:
            break
        count += 1
    return count


def _is_filler(name: str, numbered: bool = True) -> bool:
    named = [word for word in words(name) if not (numbered and word.isdecimal())]
    return bool(named) and all(map(FILLER.fullmatch, named))
