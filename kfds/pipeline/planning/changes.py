"""How a dataset differs from its sources, in words."""

from collections.abc import Iterator

from kfds.clips.keys import range_digest
from kfds.common.text import some
from kfds.pipeline.core.reconcile import same_metadata
from kfds.pipeline.core.tasks import Entry
from kfds.pipeline.planning.matching import Match

KINDS = (
    *("added", "removed", "changed", "restored", "moved", "relabelled", "new classes"),
    *("other metadata", "other group", "other split", "other settings"),
)

Changes = dict[str, list[str]]  # of each kind, what it concerns


def differences(
    entries: list[Entry], match: Match, real_names: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Each kind, with its particulars. To get an alias under --anonymize is no move.

    `entries` are what each of the matched samples is now to say.
    """
    old, new = match.old, entries[0]
    was_source, source, was_group, group = (
        real_names.get(name, name) for name in (old.source, new.source, old.group, new.group)
    )
    has_other_key = range_digest(old.clip_key) != range_digest(new.clip_key)
    if match.same_bytes and (was_source != source or (old.source == new.source and has_other_key)):
        yield "moved", f"was {old.source}"
    if new.labels is None and old.labels is None:
        if old.class_name != new.class_name:
            yield "relabelled", _turn(old.class_name, new.class_name)
    elif list(map(_labels, entries)) != [_labels(sample.entry) for sample in match.samples]:
        yield "relabelled", ""
    if not same_metadata(old.metadata, new.metadata):
        yield "other metadata", ""
    never_had_group = (was_group, group) == (was_source, source)
    if was_group != group and not never_had_group:
        yield "other group", ""
    if old.splits != new.splits:
        yield "other split", _turn("/".join(old.splits), "/".join(new.splits))


def described(changes: Changes) -> list[tuple[str, str]]:
    return [(kind, f"{len(names):,}: {some(names, 3)}") for kind, names in changes.items()]


def _labels(entry: Entry) -> tuple[object, ...]:
    return entry.class_name, entry.labels, entry.segments, entry.frame_labels


def _turn(old: str, new: str) -> str:
    return f"{old or 'none'} to {new or 'none'}"
