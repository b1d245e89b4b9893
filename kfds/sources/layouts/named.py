"""Datasets whose file names give class, group and clip number: UCF101 and UCF11."""

import re
from collections import defaultdict

from kfds.clips.clip import Annotation, Clip
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.clips.names import folded
from kfds.errors import InputError
from kfds.sources.finding.files import Files, footage_in
from kfds.sources.recipe import Recipe

FIELD = re.compile(r"\{(stem|group|clip)(?::0\d)?\}")


def read(recipe: Recipe, files: Files) -> Listing:
    pattern = _pattern(recipe)
    test_groups = recipe.test_groups or [[group] for group in range(1, recipe.groups + 1)]
    found: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for name in sorted(files.stems()):
        if match := pattern.fullmatch(name):
            found[match["stem"], int(match["group"])][int(match["clip"])] = name
    clips = []
    for class_name in recipe.classes:
        stem = recipe.stems.get(class_name, class_name)
        counts = recipe.counts.get(class_name)
        for group in range(1, recipe.groups + 1):
            present = found[folded(stem), group]
            # Without counts, all that is known of a group is that it has a first clip.
            numbers = range(1, int(counts[group - 1]) + 1) if counts else sorted(present) or [1]
            splits = tuple("test" if group in test else "train" for test in test_groups)
            annotation = Annotation(
                class_name=class_name, group=f"{class_name}/{group:02}", splits=splits
            )
            for number in numbers:
                name = recipe.template.format(stem=stem, group=group, clip=number)
                file = files.video(present[number]) if number in present else None
                clips.append(
                    Clip(make_key(name) if file else "", footage_in(file, name), annotation)
                )
    return Listing(clips, recipe.classes, len(test_groups))


def _pattern(recipe: Recipe) -> re.Pattern[str]:
    pieces = FIELD.split(recipe.template)
    literals, fields = pieces[::2], pieces[1::2]
    if sorted(fields) != ["clip", "group", "stem"] or re.search("[{}]", "".join(literals)):
        raise InputError(f"{recipe.name}: template must have {{stem}}, {{group}} and {{clip}}.")
    if not recipe.groups or any(len(row) != recipe.groups for row in recipe.counts.values()):
        raise InputError(f"{recipe.name}: give groups, and a digit per group in each count.")
    groups = [f"(?P<{name}>{'.+' if name == 'stem' else '[0-9]{1,6}'})" for name in fields]
    return re.compile(
        "".join(re.escape(folded(a)) + b for a, b in zip(literals, [*groups, ""], strict=True))
    )
