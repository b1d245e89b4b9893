"""For the report: clips that were joined by their looks, and look-alikes across a given split."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from kfds.loading.notebook import data_url
from kfds.splits.looks import NEARLY_SAME, likeness
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.training.looks import spread_frames, stored_looks

SETS_SHOWN, CLIPS_SHOWN, PICTURE_HEIGHT = 12, 8, 72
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
        Joined([_pictured(manifest, n) for n in own[:CLIPS_SHOWN]], len(own[CLIPS_SHOWN:]))
        for own in largest[:SETS_SHOWN]
        if len(own) > 1
    ]


def crossing_pairs(manifest: Manifest) -> Crossing | None:
    """In fold 1. None where kfds made the split itself, or there is nothing to compare."""
    header = manifest.header
    if header.settings.makes_split or not header.format.holds_frames:
        return None
    labels = np.array(manifest.column("label"))
    train = manifest.indices("train")
    scored = np.r_[manifest.indices("test"), manifest.indices("val")]
    # Class by class, so that a large dataset's sample holds its clips' siblings.
    share = MAX_COMPARED / max(MAX_COMPARED, len(train) + len(scored))
    train, scored = (
        own[np.argsort(labels[own].astype(np.uint32), kind="stable")][
            : int(np.ceil(share * len(own)))
        ]
        for own in (train, scored)
    )
    if not len(train) or not len(scored):
        return None
    same_class = (labels[scored, None] == labels[train]) | (labels[scored, None] < 0)
    alike = likeness(stored_looks(manifest, scored), stored_looks(manifest, train), same_class)
    best, partners = alike.max(axis=1), train[alike.argmax(axis=1)]
    found = [n for n in np.argsort(-best, kind="stable") if best[n] >= NEARLY_SAME]
    pairs = [
        (_pictured(manifest, scored[n]), _pictured(manifest, partners[n]))
        for n in found[:SETS_SHOWN]
    ]
    return Crossing(pairs, len(found), len(scored), len(scored) + len(train))


def _pictured(manifest: Manifest, number: int) -> Pictured:
    row = manifest[int(number)]
    if not row.shard:
        return Pictured(row, "")
    return Pictured(row, data_url(spread_frames(manifest, row, 1)[0], PICTURE_HEIGHT))
