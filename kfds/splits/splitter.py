"""Dealing whole groups to sides, so that each class gets its share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from kfds.clips.clip import Annotation, Splits
from kfds.clips.keys import stable_uniform
from kfds.errors import InputError
from kfds.splits.holdout import HoldoutSearch
from kfds.splits.subsets import apportion


class Splitter:
    def __init__(
        self,
        members: Iterable[tuple[str, str]],
        seed: int,
        draw_name: Callable[[str], str],
        placed: Sequence[Annotation] = (),
    ) -> None:
        """`members` has a group and a class for each label. `placed` clips have splits already.

        Groups are taken in an order that depends only on the seed and on each one's `draw_name`.
        """
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        self.totals = Counter(name for annotation in placed for name in annotation.strata)
        for group, class_name in members:
            counts[group][class_name] = counts[group].get(class_name, 0) + 1
            self.totals[class_name] += 1
        order = sorted(counts, key=lambda group: stable_uniform(seed, draw_name(group)))
        self.groups = {group: counts[group] for group in order}  # each one's clips per class
        self.seed, self.placed = seed, placed

    def hold_out(self, share: float) -> dict[str, Splits]:
        """By group: a test split that is as near to its share of each class as can be."""
        tested = Counter(name for a in self.placed if a.splits == ("test",) for name in a.strata)
        quotas = apportion(max(1, int(share * self.totals.total() + 0.5)), self.totals, self.seed)
        taken = HoldoutSearch(list(self.groups.values()), self.totals, quotas, tested).run()
        if not taken and not self.placed:
            raise InputError(
                "--holdout finds no clips to spare: each class is one group, and must stay in "
                "training. Add videos, or name smaller groups in a table."
            )
        return {
            group: ("test",) if number in taken else ("train",)
            for number, group in enumerate(self.groups)
        }

    def make_folds(self, folds: int) -> dict[str, Splits]:
        """By group. Large ones go first, each to the fold that has least of its classes."""
        if len(self.groups) < folds and not self.placed:
            raise InputError(
                f"--kfold {folds} needs as many groups, and the clips are of {len(self.groups)}: "
                "lower it, add videos, or name smaller groups in a table."
            )
        tested = {name: np.zeros(folds) for name in self.totals}
        sizes = np.zeros(folds)
        for annotation in self.placed:
            for name in annotation.strata:
                tested[name][annotation.splits.index("test")] += 1
                sizes[annotation.splits.index("test")] += 1
        splits_of_fold = [
            tuple("test" if other == fold else "train" for other in range(folds))
            for fold in range(folds)
        ]
        dealt = {}
        for group, counts in sorted(self.groups.items(), key=lambda item: -sum(item[1].values())):
            so_far = np.array([tested[name] for name in counts])
            weights = np.array([count / self.totals[name] ** 2 for name, count in counts.items()])
            fold = int(np.lexsort((sizes, weights @ so_far, (so_far > 0).sum(axis=0)))[0])
            dealt[group] = splits_of_fold[fold]
            for name, count in counts.items():
                tested[name][fold] += count
                sizes[fold] += count
        return dealt

    def set_aside(self, share: float) -> set[str]:
        """Groups for validation: about `share` of each class, and never its last clips."""
        totals, taken, aside = self.totals, Counter[str](), set()
        spare = [
            group
            for group, counts in self.groups.items()
            if all(count < totals[name] for name, count in counts.items())
        ]
        for group in spare:
            counts = self.groups[group].items()
            brings_nearer = (
                sum(share * totals[name] - taken[name] - n / 2 for name, n in counts) > 0
            )
            if brings_nearer and all(taken[name] + n < totals[name] for name, n in counts):
                aside.add(group)
                taken.update(self.groups[group])
        return aside or set(spare[:1])
