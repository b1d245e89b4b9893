"""A folder per class, with or without split folders; or unlabelled videos."""

import re
from collections import Counter, defaultdict

from kfds.clips.clip import Annotation, Clip
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.clips.names import group_identity, normal, without_suffixes
from kfds.common.text import plural, some
from kfds.errors import InputError
from kfds.sources.finding.files import Files, footage_in
from kfds.sources.finding.skipped import look_over
from kfds.sources.labels import settle_classes, unlabelled_among_labelled
from kfds.sources.layouts.tree import Filing, read_tree
from kfds.sources.recipe import Recipe

UCF_STYLE = re.compile(r"(v_.+_g\d+)_c\d+", re.IGNORECASE)


def read(recipe: Recipe, files: Files) -> Listing:
    if files.is_frame_folder:
        raise InputError(f"{files.root} is one clip's frames: pass the folder above it as --root.")
    skipped = look_over(files)
    videos = sorted([*files.all_videos(), *skipped.videos, *skipped.frame_folders])
    sources = [normal(file.source) for file in videos]
    places = read_tree(sources, recipe.classes)
    clips = [
        Clip(
            make_key(file.source),
            footage_in(file, file.source),
            Annotation(class_name=place.class_name, group=group, splits=(place.split or "train",)),
        )
        for file, place, group in zip(videos, places, _groups(sources, places), strict=True)
    ]
    if loose := [clip.footage.source for clip in unlabelled_among_labelled(clips)]:
        raise InputError(
            f"Class folders lie beside {plural(len(loose), 'loose video')} ({some(loose)}): move "
            "such videos into a class folder, or out of --root."
        )
    has_splits = any(place.split for place in places)
    clips, class_names = settle_classes(clips, recipe.classes, recipe.class_list)
    return Listing(clips, class_names, 1, has_splits, skipped.notes, skipped.unreachable)


def _groups(sources: list[str], places: list[Filing]) -> list[str | None]:
    """A subfolder is a group, across classes, if its class has several or others have it too."""
    by_class = defaultdict(set)
    for class_name, subfolder in {(p.class_name, p.subfolder) for p in places if p.subfolder}:
        by_class[class_name].add(group_identity(subfolder))
    named = {name for names in by_class.values() if len(names) > 1 for name in names}
    classes_of = Counter(name for names in by_class.values() for name in names)
    named |= {name for name, count in classes_of.items() if count > 1 and len(classes_of) > 1}
    sizes = Counter(places)
    groups = []
    for source, place in zip(sources, places, strict=True):
        group = None
        if match := UCF_STYLE.fullmatch(without_suffixes(source.rpartition("/")[2])):
            group = match[1]
        elif place.subfolder and group_identity(place.subfolder) in named:
            # Under split folders, numbers and single videos' folders often start anew in each.
            if not place.split or (sizes[place] > 1 and not place.subfolder.isdecimal()):
                group = place.subfolder
            elif sizes[place] > 1:
                group = f"{place.class_name}/{place.subfolder}"
        groups.append(group)
    return groups
