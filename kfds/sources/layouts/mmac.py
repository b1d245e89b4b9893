"""CMU-MMAC brownies: one long video per subject, cut by that subject's labels.dat."""

import json
import re
from collections.abc import Iterator

from kfds.clips.clip import Annotation, Clip, Footage, Span
from kfds.clips.keys import make_key
from kfds.clips.listing import Listing
from kfds.clips.names import folded
from kfds.errors import InputError
from kfds.sources.finding.files import File, Files, footage_in, numbered_lines
from kfds.sources.recipe import Recipe

WEARABLE_CAMERA = "7150991"
BACKGROUND = "none---"
LINE = re.compile(r'"?([0-9]{1,9})[\s,;"]+([0-9]{1,9})[\s,;"]+([\w-]+)[\s,;"]*')


def read(recipe: Recipe, files: Files) -> Listing:
    clips = []
    for subject, offset in recipe.offsets.items():
        name = f"{subject}_Brownie"
        splits = tuple("test" if other == subject else "train" for other in recipe.offsets)
        labels = files.annotation(f"{name}/labels.dat")
        if labels is None:
            absent = f"{name}/labels.dat"
            clips.append(Clip(make_key(absent), Footage(absent)))
            continue
        prefix = folded(f"{name}_{WEARABLE_CAMERA}")
        file = files.video(min((s for s in files.stems() if s.startswith(prefix)), default=""))
        for first, last, action in _actions(labels, recipe.classes):
            span = Span(offset + first - 1, offset + last, in_frames=True)
            metadata = json.dumps({"verb": action.partition("-")[0]})
            annotation = Annotation(
                class_name=action, group=subject, splits=splits, metadata=metadata
            )
            footage = footage_in(file, f"{name}_{WEARABLE_CAMERA}", span)
            clips.append(Clip(make_key(name, span), footage, annotation))
    return Listing(clips, recipe.classes, len(recipe.offsets))


def _actions(labels: File, classes: list[str]) -> Iterator[tuple[int, int, str]]:
    for place, line in numbered_lines(labels):
        match = LINE.fullmatch(line.lower())
        if match and match[3] == BACKGROUND:
            continue
        if not match or match[3] not in classes or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(
                f"{place}: expected a first frame, a last frame and one of the recipe's classes, "
                f"not {line[:80]!r}."
            )
        yield int(match[1]), int(match[2]), match[3]
