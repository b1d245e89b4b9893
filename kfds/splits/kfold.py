"""--kfold: folds that each test other groups, and together test every clip once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kfds.clips.clip import Clip
from kfds.common.text import plural, some
from kfds.errors import InputError
from kfds.splits.groups import members_in_order


def make_folds(clips: list[Clip], folds: int, seed: int, placed: Sequence[Clip] = ()) -> list[str]:
    """Large groups go first, each to the fold that has least of its classes.

    `placed` clips have their folds already. Gives notes.
    """
    members = members_in_order(clips, seed)
    if len(members) < folds and not placed:
        raise InputError(
            f"--kfold {folds} needs as many groups, and the clips are of {len(members)}: lower it, "
            "add videos, or name smaller groups in a table."
        )
    totals = Counter(clip.class_name for clip in (*clips, *placed))
    tested = {name: np.zeros(folds) for name in totals}
    sizes, fold_of = np.zeros(folds), {}
    for clip in placed:
        tested[clip.class_name][clip.splits.index("test")] += 1
        sizes[clip.splits.index("test")] += 1
    for group in sorted(members, key=lambda group: -sum(members[group].values())):
        counts = members[group]
        own = np.array([tested[name] for name in counts])
        crowded = np.array([count / totals[name] ** 2 for name, count in counts.items()]) @ own
        fold_of[group] = fold = int(np.lexsort((sizes, crowded, (own > 0).sum(axis=0)))[0])
        for name, count in counts.items():
            tested[name][fold] += count
            sizes[fold] += count
    splits = [
        tuple("test" if n == fold else "train" for n in range(folds)) for fold in range(folds)
    ]
    for clip in clips:
        clip.splits = splits[fold_of[clip.group]]
    rare = sorted(name for name, counts in tested.items() if not counts.all())
    few = f"too few groups for a place in each fold: {plural(len(rare), 'class')} ({some(rare)})"
    return [few] if rare else []
