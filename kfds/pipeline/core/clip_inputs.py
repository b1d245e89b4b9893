"""What a method is told of one clip besides its frames: what it asks for, if that cannot leak."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from kfds.clips.names import loose
from kfds.errors import InputError
from kfds.pipeline.core.parts import part_of
from kfds.pipeline.core.tasks import Entry, Task
from kfds.selection.method import Method
from kfds.selection.selector import Selector


class ClipInputs(Struct, frozen=True, omit_defaults=True):
    """Every field counts in the clip's pixel hash."""

    part: int = 0  # which of the method's fits chooses for it
    label: int = -1
    metadata: dict[str, Any] = {}


def inputs_of(entry: Entry, method: Method, named_parts: Mapping[str, int]) -> ClipInputs:
    fields = json.loads(entry.metadata) if method.uses_metadata else {}
    return ClipInputs(
        part=part_of(entry.group, entry.source, named_parts),
        label=entry.label if method.uses_label and _only_trains(entry) else -1,
        metadata={name: fields[name] for name in method.uses_metadata if name in fields},
    )


def check_metadata_read(tasks: Iterable[Task], selector: Selector) -> None:
    """Refuse a field that no clip has, or that would tell the method a scored clip's label."""
    if not selector.method.uses_metadata:
        return
    entries = [task.entry for task in tasks]
    fields = [json.loads(entry.metadata) for entry in entries]
    for name in selector.method.uses_metadata:
        having = [(e, str(f[name])) for e, f in zip(entries, fields, strict=True) if name in f]
        if not having:
            raise InputError(
                f"{selector.name} reads the metadata field {name!r}, which no clip has: add that "
                "column, and name it in any --metadata."
            )
        labelled = [(entry, value) for entry, value in having if entry.class_name]
        if are_labels(labelled) and not all(_only_trains(entry) for entry, _ in labelled):
            raise InputError(
                f"{selector.name} reads the metadata field {name!r}, which holds the labels, so "
                "they would decide the frames of validation and test clips: use uses_label, which "
                "gives only those of training clips."
            )


def are_labels(values: list[tuple[Entry, str]]) -> bool:
    """Whether they spell the classes, or repeat and go one to one with them."""
    pairs = {(entry.class_name, value) for entry, value in values}
    one_to_one = len(dict(pairs)) == len({value for _, value in pairs}) == len(pairs)
    return all(loose(a) == loose(b) for a, b in pairs) or (
        one_to_one and 1 < len(pairs) < len(values)
    )


def _only_trains(entry: Entry) -> bool:
    return set(entry.splits) <= {"train", "unused"} and "train" in entry.splits
