"""Which clips look as if they were cut from one recording."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from kfds.common.arrays import Array, Pixels, unit
from kfds.splits.linkage import clusters

SIDE = 48  # of the square thumbnails that a look is made from
BANDS = 3  # colours are counted in the top, middle and bottom
BINS = (4, 8, 8)  # of L, a and b
LAYOUT_SIDE = 12
# All grey pictures have much the same colours, so in them the layout counts for more.
LAYOUT_SHARE_IN_GREY, LAYOUT_SHARE = 0.6, 0.2
COLOURFUL = 3  # the spread of a and b from which a picture is not grey at all
DARK = 24  # a border is never brighter

# Cosines of looks, chosen on UCF11. Sets are joined while their pairs average ALIKE or more.
ALIKE, NEARLY_SAME = 0.68, 0.85
ALIKE_BY_NETWORK = 0.25
OTHER_CLASS = 0.12  # is taken off for clips of different classes, which are seldom siblings
BLOCK = 4000  # compared with each other at once


def look_of(thumbnails: Pixels) -> Array:
    """uint8 [N, SIDE, SIDE, 3] RGB -> a unit vector of their colours and the scene's layout."""
    frames = _without_borders(thumbnails)
    pixels = frames.reshape(1, -1, 3).astype(np.float32) / 255
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).reshape(frames.shape)
    colours = _unit(np.concatenate([_colours(band) for band in np.array_split(lab, BANDS, 1)]))
    scene = np.median(frames, axis=0).astype(np.float32)
    small = cv2.resize(scene, (LAYOUT_SIDE, LAYOUT_SIDE), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 3)).ravel()
    # The floor keeps the noise of a blank scene from counting as its layout.
    layout = _unit(np.sign(detail) * np.sqrt(abs(detail)), floor=np.sqrt(2 * len(detail)))
    spread = np.linalg.norm(lab[..., 1:].std(axis=(0, 1, 2)))
    share = np.interp(spread, [0, COLOURFUL], [LAYOUT_SHARE_IN_GREY, LAYOUT_SHARE])
    weights = np.sqrt([1 - share, share])
    return _unit(np.r_[weights[0] * colours, weights[1] * layout]).astype(np.float16)


def _without_borders(frames: Pixels) -> Pixels:
    lit = frames.max(axis=(0, 3)) > DARK
    kept = []
    for places in (np.flatnonzero(lit.any(axis=1)), np.flatnonzero(lit.any(axis=0))):
        if len(places) < SIDE // 4:
            return frames
        # The line beside a border is mixed with it, and is dropped too.
        start = places[0] + 1 if places[0] > 0 else 0
        stop = places[-1] if places[-1] < SIDE - 1 else SIDE
        kept.append(slice(start, stop))
    return frames[:, kept[0], kept[1]]


def _colours(band: Array) -> Array:
    """A smoothed histogram in Lab, finer near grey, whose cube root lets small areas count."""
    lab = band.reshape(-1, 3)
    places = np.c_[lab[:, 0] / 100, np.arcsinh(lab[:, 1:] / 10) / 4.6 + 0.5].clip(0, 0.999)
    fine = 2 * np.array(BINS)
    cells = np.ravel_multi_index(tuple((places * fine).astype(int).T), tuple(fine))
    counts = np.bincount(cells, minlength=fine.prod()).reshape(fine).astype(float)
    for size in fine:  # each turn smooths and halves the first axis, and puts it last
        distances = np.arange(size)[:, None] - np.arange(0.5, size, 2)
        counts = np.tensordot(counts, np.exp(-(distances**2) / 1.3), (0, 0))
    return np.asarray(np.cbrt(counts.ravel()))


def _unit(vector: Array, floor: float = 1e-9) -> Array:
    return vector / max(float(np.linalg.norm(vector)), floor)


def likeness(first: Array, second: Array, same_class: Array) -> Array:
    """[N, D] and [M, D] looks, and [N, M] flags -> [N, M]."""
    cosines = first.astype(np.float32) @ second.astype(np.float32).T
    return np.asarray(cosines - np.float32(OTHER_CLASS) * ~same_class)


class Alike(NamedTuple):
    sets: list[list[int]]  # each probably from one recording
    indistinct: list[int]  # nearly the same as too many others to be kept on one side


def find_alike(looks: Array, classes: Sequence[str], by_network: bool = False) -> Alike:
    # A network's features all point much the same way, so only their differences tell.
    compared = unit(looks - looks.mean(axis=0, dtype=np.float32)) if by_network else looks
    found = Alike([], [])
    totals = Counter(classes)
    labels = np.unique(classes, return_inverse=True)[1]
    for block in _blocks(looks, classes):
        if len(block) < 2:
            continue
        alike = likeness(compared[block], compared[block], labels[block, None] == labels[block])
        left = clusters(alike, ALIKE_BY_NETWORK if by_network else ALIKE)
        while left:
            cluster = left.pop()
            members = block[cluster.members].tolist()
            name, count = Counter(classes[member] for member in members).most_common(1)[0]
            # No penalty for other classes here, since one camera may have filmed them all.
            sure = _mean_cosine(compared[members]) >= NEARLY_SAME
            if _leaves_room(len(members), len(classes), count / totals[name], sure):
                found.sets.append(members)
            elif sure:
                found.indistinct.extend(members)
            else:
                left += cluster.parts
    return found


def _mean_cosine(looks: Array) -> float:
    total = looks.sum(axis=0, dtype=np.float64)
    count = len(looks)
    return float(total @ total - count) / (count * (count - 1))


def _leaves_room(size: int, total: int, share_of_class: float, sure: bool) -> bool:
    """Whether a split is still possible with such a set on one side."""
    if sure:
        return (size <= total / 3 and share_of_class <= 1 / 2) or (size <= 3 and share_of_class < 1)
    return size <= total / 10 and share_of_class <= 1 / 3


def _blocks(looks: Array, classes: Sequence[str]) -> Iterator[Array]:
    """Whole classes where they fit. A larger one is cut along one direction among its looks."""
    members = defaultdict(list)
    for number, name in enumerate(classes):
        members[name].append(number)
    block: list[int] = []
    for name in sorted(members):
        in_class = np.array(members[name])
        if len(in_class) > BLOCK:
            in_class = in_class[
                np.argsort([looks[number].sum(dtype=float) for number in in_class], kind="stable")
            ]
        for part in np.array_split(in_class, math.ceil(len(in_class) / BLOCK)):
            if len(block) + len(part) > BLOCK:
                yield np.array(block)
                block = []
            block += part.tolist()
    yield np.array(block)
