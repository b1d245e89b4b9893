"""Narrowing and splitting a list of clips: --classes, --limit and --holdout."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress

from kfds import locations
from kfds.errors import InputError, check_whole
from kfds.sources.clip import Clip, Listing, draw, folded, normal
from kfds.text import some


def keep_classes(listing: Listing, wanted: Sequence[str]) -> None:
    """Keep the named classes, numbered in the order given; a lone number N keeps the first N."""
    exact = {folded(name): name for name in listing.class_names}
    pieces = [
        piece.strip()
        for word in wanted
        for piece in ([word] if folded(word) in exact else word.split(","))
        if piece.strip()
    ]
    if len(pieces) == 1 and pieces[0].isdecimal() and pieces[0] not in exact:
        check_whole("--classes", int(pieces[0]), 1, len(exact))
        pieces = listing.class_names[: int(pieces[0])]
    if unknown := [piece for piece in pieces or [""] if folded(piece) not in exact]:
        raise InputError(
            f"--classes must name some of {some(listing.class_names, 12) or 'no classes'}, "
            f"not {unknown[0]!r}."
        )
    listing.class_names = list(dict.fromkeys(exact[folded(piece)] for piece in pieces))
    labels = {name: label for label, name in enumerate(listing.class_names)}
    listing.clips = [clip for clip in listing.clips if clip.class_name in labels]
    for clip in listing.clips:
        clip.label = labels[clip.class_name]


def limited(clips: list[Clip], limit: int, seed: int) -> list[Clip]:
    """A seeded sample that takes from each class, and each split of fold 1, in turn."""
    strata = [(clip.label, clip.splits[0]) for clip in clips]
    order = in_turns([clip.key for clip in clips], strata, seed)
    return [clips[number] for number in sorted(order[:limit])]


def in_turns(keys: Sequence[str], strata: Sequence[Hashable], seed: int) -> list[int]:
    """The items' numbers in a seeded order: one of each stratum, then a second of each, ..."""
    shuffled = sorted(range(len(keys)), key=lambda number: draw(seed, keys[number]))
    taken: Counter[Hashable] = Counter()
    turns = {}
    for number in shuffled:
        turns[number] = taken[strata[number]]
        taken[strata[number]] += 1
    return sorted(shuffled, key=turns.__getitem__)


def hold_out(clips: list[Clip], share: float, seed: int) -> None:
    """Put each group in test by its own name alone, so that new clips move no old one."""
    # A source's path may be relative to a folder that depends on the other clips; its name is not.
    names = {c.group: normal(c.name) if c.group == normal(c.source) else c.group for c in clips}
    _join_groups_that_share_footage(clips)
    for clip in clips:
        clip.splits = (
            ("test",) if draw(seed, f"holdout {names[clip.group]}") < share else ("train",)
        )


def _join_groups_that_share_footage(clips: list[Clip]) -> None:
    """Copies of a file under two names, and overlapping cuts of one, must not be split."""
    parents: dict[str, str] = {}

    def find(group: str) -> str:
        while group in parents:
            group = parents[group]
        return group

    for same_size in _collisions(clips, lambda location: locations.stamp(location).size):
        for same_head in _collisions(same_size, _head_digest):
            for copies in _collisions(same_head, locations.sha256):
                reach, owner = -1.0, ""
                for clip in sorted(copies, key=lambda clip: clip.span.start):
                    if clip.span.start < reach and find(owner) != find(clip.group):
                        # Under the shorter name, since a copy's is usually the longer.
                        pair = find(owner), find(clip.group)
                        first, second = sorted(pair, key=lambda name: (len(name), name))
                        parents[second] = first
                    reach, owner = max((reach, owner), (clip.span.end or math.inf, clip.group))
    for clip in clips:
        clip.group = find(clip.group)


def _collisions(clips: list[Clip], measure: Callable[[str], Hashable]) -> Iterable[list[Clip]]:
    """Sets of clips, from more than one group, whose files measure the same."""
    values: dict[str, Hashable] = {clip.location: clip.location for clip in clips}
    for location in values if len(values) > 1 else ():
        with suppress(OSError):  # the build will report the file
            values[location] = measure(location)
    sets = defaultdict(list)
    for clip in clips:
        sets[values[clip.location]].append(clip)
    return (found for found in sets.values() if any(c.group != found[0].group for c in found))


def _head_digest(location: str) -> bytes:
    with locations.open_file(location) as file:
        return hashlib.sha256(file.read(1 << 16)).digest()
