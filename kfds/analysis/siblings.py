"""For the report: clips that were joined by their looks, and look-alikes across a given split."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array
from kfds.loading.notebook import data_url
from kfds.splits.looks import NEARLY_SAME, likeness
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.looks import spread_frames, stored_looks

SETS_SHOWN = 12
CLIPS_SHOWN = 8
PICTURE_HEIGHT = 72
MAX_COMPARED = 2000


class Pictured(NamedTuple):
    row: Row
    image: str  # empty in a manifest without frames


class Joined(NamedTuple):
    clips: list[Pictured]
    more: int


class Crossing(NamedTuple):
    pairs: list[tuple[Pictured, Pictured]]  # scored, and trained on; the most alike first
    alike: int  # scored clips that have such a partner
    scored: int
    compared: int


def joined_groups(manifest: Manifest) -> list[Joined]:
    members = defaultdict(list)
    for number, group in enumerate(manifest.column("group")):
        members[group].append(number)
    largest = sorted((members[group] for group in manifest.header.joined), key=len, reverse=True)
    return [
        Joined([_pictured(manifest, n) for n in rows[:CLIPS_SHOWN]], len(rows[CLIPS_SHOWN:]))
        for rows in largest[:SETS_SHOWN]
        if len(rows) > 1
    ]


def crossing_pairs(manifest: Manifest) -> Crossing | None:
    """In fold 1. None where kfds made the split itself, or there is nothing to compare."""
    header = manifest.header
    if header.settings.makes_split or not header.format.holds_frames:
        return None
    labels = np.array(manifest.column("label"))
    train = manifest.indices("train")
    scored = np.r_[manifest.indices("test"), manifest.indices("val")]
    share = MAX_COMPARED / max(MAX_COMPARED, len(train) + len(scored))
    train = _first_classes(train, labels, share)
    scored = _first_classes(scored, labels, share)
    if not len(train) or not len(scored):
        return None
    same_class = (labels[scored, None] == labels[train]) | (labels[scored, None] < 0)
    alike = likeness(stored_looks(manifest, scored), stored_looks(manifest, train), same_class)
    best = alike.max(axis=1)
    partners = train[alike.argmax(axis=1)]
    found = [n for n in np.argsort(-best, kind="stable") if best[n] >= NEARLY_SAME]
    pairs = [
        (_pictured(manifest, scored[n]), _pictured(manifest, partners[n]))
        for n in found[:SETS_SHOWN]
    ]
    return Crossing(pairs, len(found), len(scored), len(scored) + len(train))


def _first_classes(rows: Array, labels: Array, share: float) -> Array:
    """A share of the rows, taken class by class so that it holds its clips' siblings."""
    order = np.argsort(labels[rows].astype(np.uint32), kind="stable")  # unlabelled clips go last
    return rows[order[: math.ceil(share * len(rows))]]


def _pictured(manifest: Manifest, number: int) -> Pictured:
    row = manifest[int(number)]
    if not row.shard:
        return Pictured(row, "")
    return Pictured(row, data_url(spread_frames(manifest, row, 1)[0], PICTURE_HEIGHT))
