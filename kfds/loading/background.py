"""Thinning the background of a training split.

It is done on reading, not in a build. So every fold can test every window, and a new label never
finds its window missing.
"""

from kfds.clips.keys import stable_uniform
from kfds.clips.segments import BACKGROUND
from kfds.common.arrays import Array
from kfds.errors import InputError, check_positive
from kfds.store.manifest import Manifest


def thinned(manifest: Manifest, rows: Array, share: float) -> Array:
    """Those of these rows that have another label, and that share of the rest, drawn by key."""
    check_positive("background", share, 1)
    names = manifest.header.class_names
    if BACKGROUND not in names:
        raise InputError(f"{manifest.folder} has no class {BACKGROUND!r} to thin.")
    keys, labels = manifest.column("key"), manifest.column("label")
    all_labels = manifest.column("labels") if manifest.header.totals.several_labels else None

    def stays(row: int) -> bool:
        found = all_labels[row] if all_labels else [labels[row]]
        return found != [background] or stable_uniform(0, f"background {keys[row]}") < share

    background = names.index(BACKGROUND)
    return rows[[stays(row) for row in rows.tolist()]]
