"""What is wrong with a table's rows, told briefly however many they are."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kfds.clips.clip import Clip
from kfds.errors import InputError
from kfds.splits.leaks import Claim, clashes_between

ALL_SHOWN = 10  # more are counted by kind
SHOWN_OF_A_KIND = 3


class Fault(NamedTuple):
    kind: str  # follows "12 with"
    text: str


def refuse(what: str, faults: list[Fault]) -> None:
    if not faults:
        return
    lines = [fault.text for fault in faults]
    if len(faults) > ALL_SHOWN:
        kinds, lines = defaultdict(list), []
        for fault in faults:
            kinds[fault.kind].append(fault.text)
        for kind, texts in sorted(kinds.items(), key=lambda item: -len(item[1])):
            such = ", such as" if len(texts) > SHOWN_OF_A_KIND else ""
            lines.append(f"{len(texts):,} with {kind}{such}:")
            lines += [f"  {text}" for text in texts[:SHOWN_OF_A_KIND]]
    raise InputError("\n  ".join([f"{what}:", *(line[:500] for line in lines)]))


def crossing_groups(clips: list[Clip], fold: int, place: Callable[[Clip], str]) -> Iterator[Fault]:
    sides = _sides(clips, fold, lambda clip: Claim(clip, clip.group_name))
    reported = set()
    for claim, earlier in clashes_between(sides):
        if claim.identity not in reported:
            reported.add(claim.identity)
            yield Fault(
                "a group in two splits",
                f"group {claim.identity!r} is {_where(earlier, claim, fold, place)}; keep it on "
                "one side, or if that is meant, pass --columns group=",
            )


def shared_frames(clips: list[Clip], fold: int, place: Callable[[Clip], str]) -> Iterator[Fault]:
    sides = _sides(clips, fold, lambda clip: Claim(clip, clip.footage.source, clip.footage.span))
    for claim, earlier in clashes_between(sides):
        name, where = claim.owner.footage.name, _where(earlier, claim, fold, place)
        if claim.span.in_frames == earlier.span.in_frames:
            yield Fault("the same frames in two splits", f"{name} has the same frames {where}")
        else:
            yield Fault(
                "ranges in two units",
                f"{name} is {where}, once in frames and once in seconds; give both in one unit, so "
                "that an overlap would show",
            )


def _sides(
    clips: list[Clip], fold: int, claim_of: Callable[[Clip], Claim[Clip]]
) -> list[list[Claim[Clip]]]:
    sides = defaultdict(list)
    for clip in clips:
        sides[clip.annotation.splits[fold]].append(claim_of(clip))
    return [claims for split, claims in sides.items() if split != "unused"]


def _where(first: Claim[Clip], second: Claim[Clip], fold: int, place: Callable[[Clip], str]) -> str:
    clips = first.owner, second.owner
    return " and ".join(f"in {clip.annotation.splits[fold]} ({place(clip)})" for clip in clips)
