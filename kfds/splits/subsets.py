"""Narrowing a list of clips: --classes and --limit."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from kfds.clips.clip import Clip
from kfds.clips.keys import stable_uniform
from kfds.clips.listing import Listing
from kfds.clips.names import folded
from kfds.clips.segments import BACKGROUND, with_classes
from kfds.common.text import some
from kfds.errors import InputError, check_whole


def keep_classes(listing: Listing, wanted: Sequence[str], per_video: bool) -> None:
    """Keep the named classes, numbered in the order given; a lone number N keeps the first N.

    A recording stays even without them, since the rest of it is their background.
    """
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
    if per_video and BACKGROUND not in exact:  # which is added later
        pieces = [piece for piece in pieces if folded(piece) != BACKGROUND]
    if unknown := [piece for piece in pieces or [""] if folded(piece) not in exact]:
        raise InputError(
            f"--classes must name some of {some(listing.class_names, 12) or 'no classes'}, "
            f"not {unknown[0]!r}."
        )
    listing.class_names = list(dict.fromkeys(exact[folded(piece)] for piece in pieces))
    left_out = dict.fromkeys(set(exact.values()).difference(listing.class_names), "")
    clips = (with_classes(clip, left_out) if left_out else clip for clip in listing.clips)
    listing.clips = [
        clip
        for clip in clips
        if clip.annotation.class_name or (per_video and clip.annotation.segments is not None)
    ]


def limited(clips: list[Clip], limit: int, seed: int) -> list[Clip]:
    """A seeded sample with each of fold 1's splits in its proportion, and the classes in turn."""
    by_split = defaultdict(list)
    for clip in clips:
        by_split[clip.annotation.splits[0]].append(clip)
    sizes = {split: len(members) for split, members in by_split.items()}
    quotas = apportion(min(limit, len(clips)), sizes, seed)
    for split in quotas:
        largest = max(quotas, key=quotas.__getitem__)
        if not quotas[split] and quotas[largest] > 1:
            quotas[split], quotas[largest] = 1, quotas[largest] - 1
    kept = set()
    for split, members in by_split.items():
        keys = [clip.key for clip in members]
        order = in_turns(keys, [clip.annotation.class_name for clip in members], seed)
        kept |= {keys[number] for number in order[: quotas[split]]}
    return [clip for clip in clips if clip.key in kept]


def in_turns(keys: Sequence[str], strata: Sequence[Hashable], seed: int) -> list[int]:
    """The items' numbers in a seeded order: one of each stratum, then a second of each, ..."""
    shuffled = sorted(range(len(keys)), key=lambda number: stable_uniform(seed, keys[number]))
    taken: Counter[Hashable] = Counter()
    turns = {}
    for number in shuffled:
        turns[number] = taken[strata[number]]
        taken[strata[number]] += 1
    return sorted(shuffled, key=turns.__getitem__)


def apportion(count: int, sizes: Mapping[str, int], seed: int) -> dict[str, int]:
    """Whole shares of `count` in proportion to `sizes`, by the largest remainders."""
    total = sum(sizes.values())
    shares = {name: count * size // total for name, size in sizes.items()}
    order = sorted(
        sizes, key=lambda name: (-(count * sizes[name] % total), stable_uniform(seed, name))
    )
    for name in order[: count - sum(shares.values())]:
        shares[name] += 1
    return shares
