"""What the folders above each video mean: a wrapper, a split, a class or a group."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from kfds.common.text import some
from kfds.errors import InputError
from kfds.sources.labels import (
    FILLER,
    SPLIT_NAMES,
    split_named,
    splits_of_siblings,
    words,
)

Folders = tuple[str, ...]

# Trains are filmed too, and some things are valid. Nothing is filmed "val".
MAY_BE_CLASSES = ("train", "training", "valid", "dev", "unused")
SPLIT_LIKE = {*SPLIT_NAMES, "eval", "holdout"}
IF_CLASSES = "If they are classes, list all classes in a file, and pass --class-names FILE."


class Filing(NamedTuple):
    """How a video is filed."""

    split: str  # empty without split folders
    class_name: str
    subfolder: str


class Parted(NamedTuple):
    """A path, parted at its split folder."""

    above: Folders
    split: str
    below: Folders


def read_tree(sources: list[str], declared: Collection[str]) -> list[Filing]:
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
        places[path] = Filing(split, class_name, "" if divided else subfolder)
    found = [places[paths[folder]] for folder in folders]
    _check_classes(found, declared)
    return found


def _check_classes(places: list[Filing], declared: Collection[str]) -> None:
    """A stray video beside the folder that holds the classes would make that folder a class."""
    subfolders: dict[str, set[str]] = defaultdict(set)
    for place in set(places):
        subfolders[place.class_name].update(filter(None, [place.subfolder]))
    nested = [name for name, inside in subfolders.items() if inside]
    if len(subfolders) > len(nested) == 1 and len(subfolders[nested[0]]) > 1 and not declared:
        others = some(sorted(name or "loose files" for name in subfolders.keys() - nested))
        raise InputError(
            f"The folder {nested[0]} seems to hold the classes, but videos lie beside it too "
            f"({others}): pass that folder as --root, or move the others. {IF_CLASSES}"
        )


def _parted(paths: set[Folders], declared: Collection[str]) -> dict[Folders, Parted]:
    """Every path has a split folder, or none has."""
    splits = _split_folders(paths, declared)
    depths = {path: [n for n, name in enumerate(path) if name in splits] for path in paths}
    usual, parted = {found[0] for found in depths.values() if len(found) == 1}, {}
    for path, found in depths.items():
        if found:  # of two, as in train/test beside cat/test, the one where the others have theirs
            depth = min(usual.intersection(found) or found)
            parted[path] = Parted(path[:depth], splits[path[depth]], path[depth + 1 :])
    if len(parted) == len(paths):
        return parted
    named = sorted({"/".join(path[: len(part.above) + 1]) for path, part in parted.items()})
    others = paths - parted.keys()
    # A lone folder of videos may be a class, unless another folder speaks of a split too.
    is_class = len(named) == 1 and named[0].rpartition("/")[2].lower() in MAY_BE_CLASSES
    is_class = is_class and not any(part.below for part in parted.values())
    if not parted or (
        is_class and not any(SPLIT_LIKE.intersection(words(" ".join(path))) for path in others)
    ):
        return {path: Parted((), "", path) for path in paths}
    strays = sorted("/".join(path) or "loose files" for path in others)
    raise InputError(
        f"Split folders ({some(named, 3)}) lie beside other videos ({some(strays)}): move those "
        f"into a folder named train, val or test, or out of --root. {IF_CLASSES}"
    )


def _split_folders(paths: set[Folders], declared: Collection[str]) -> dict[str, str]:
    """Such as train, test_set, and ucf_train beside ucf_test; not train_station."""
    # A folder called eval may be for validation or for the test.
    names = {name for path in paths for name in path if name.lower() != "eval"}
    always_split = all(any(map(split_named, path)) for path in paths)
    names -= {name for name in declared if not (always_split and name.lower() in MAY_BE_CLASSES)}
    parents = {name for path in paths for name in path[:-1]}
    splits = {name: split for name in names if (split := split_named(name))}
    siblings = splits_of_siblings(names - splits.keys())
    # The classes covid_test and covid_training would hold videos, and be there once.
    recurring = {
        name for name, count in Counter(path[-1] for path in paths if path).items() if count > 1
    }
    if siblings.keys() <= parents | recurring:
        splits |= siblings
    others = {name for name in parents if name not in splits and name not in declared}
    spoken = {
        name: SPLIT_LIKE.intersection(words(name))
        for name in others | siblings.keys() - splits.keys()
    }
    unsure = sorted(name for name in spoken if spoken[name])
    if any(spoken[name] != spoken[unsure[0]] for name in unsure):
        raise InputError(
            f"The folders {some(unsure)} may be splits or classes. If they are splits, name them "
            f"train, val or test. {IF_CLASSES}"
        )
    return splits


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
        # A folder that directly holds videos is the class, unless it has several classes below it.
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
