"""What is wrong with a table's rows, told briefly however many they are."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from kfds.clips.clip import Clip
from kfds.errors import InputError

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
    firsts: dict[str, Clip] = {}
    reported = set()
    for clip in (clip for clip in clips if clip.splits[fold] != "unused"):
        first = firsts.setdefault(clip.group, clip)
        if first.splits[fold] != clip.splits[fold] and clip.group not in reported:
            reported.add(clip.group)
            yield Fault(
                "a group in two splits",
                f"group {clip.group!r} is in {first.splits[fold]} ({place(first)}) and in "
                f"{clip.splits[fold]} ({place(clip)}); keep it on one side, or if that is meant, "
                "pass --columns group=",
            )


def shared_frames(clips: list[Clip], fold: int, place: Callable[[Clip], str]) -> Iterator[Fault]:
    used = [clip for clip in clips if clip.splits[fold] != "unused"]
    used.sort(key=lambda clip: (clip.source, clip.span.start))
    for _, same_source in groupby(used, key=lambda clip: clip.source):
        latest: dict[tuple[str, bool], Clip] = {}  # by split and unit: the clip that ends last
        for clip in same_source:
            side = split, in_frames = clip.splits[fold], clip.span.in_frames
            for (other_split, other_in_frames), other in latest.items():
                if other_split == split:
                    continue
                where = f"in {other_split} ({place(other)}) and in {split} ({place(clip)})"
                if other_in_frames != in_frames:
                    yield Fault(
                        "ranges in two units",
                        f"{clip.name} is {where}, once in frames and once in seconds; give both in "
                        "one unit, so that an overlap would show",
                    )
                elif _end(other) > clip.span.start:
                    text = f"{clip.name} has the same frames {where}"
                    yield Fault("the same frames in two splits", text)
            latest[side] = max(latest.get(side, clip), clip, key=_end)


def _end(clip: Clip) -> float:
    return clip.span.end or math.inf
