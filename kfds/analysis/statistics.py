"""Differences between methods, and whether they are more than chance."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from kfds.training.uncertainty import ALPHA

POWER = 0.8


class Difference(NamedTuple):
    mean: float
    low: float  # the 95% interval; NaN with fewer than two groups
    high: float
    p_value: float
    groups: int = 0

    def detectable(self, level: float = ALPHA) -> float:
        """The true difference that a test at this level would find four times in five."""
        if self.groups < 2:
            return np.nan
        spread = stats.t(self.groups - 1)
        error = (self.high - self.mean) / spread.isf(ALPHA / 2)
        # Even with no spread, this share of the groups must differ to rule out chance.
        fewest = special.gammaincinv(np.ceil(np.log2(2 / level)), POWER) / self.groups
        return float(min(1, max(fewest, error * (spread.isf(level / 2) + spread.ppf(POWER)))))


def paired_difference(differences: Sequence[float], groups: Sequence[str]) -> Difference:
    """The mean over clips, with a t interval in which groups are the independent unit.

    Clips of a group succeed and fail together, so an interval over clips would be too narrow.
    """
    values = np.array(differences, float)
    members = np.unique(groups, return_inverse=True)[1]
    mean = float(values.mean())
    sizes = np.bincount(members)
    if len(sizes) < 2:
        return Difference(mean, np.nan, np.nan, np.nan)
    # One value per group, whose plain t test is the cluster-robust test of the clips' mean.
    per_group = mean + np.bincount(members, values - mean) / sizes.mean()
    # By chance alone, the groups that differ at all would agree in sign this often.
    chance = min(1.0, 0.5 ** (int(np.count_nonzero(np.bincount(members, values))) - 1))
    if np.ptp(per_group) < 1e-12:  # all groups agree, but a sample may miss some that do not
        missed = 1 - ALPHA ** (1 / len(sizes))
        return Difference(mean, mean - missed, mean + missed, chance, len(sizes))
    test = stats.ttest_1samp(per_group, 0)
    low, high = test.confidence_interval(1 - ALPHA)
    return Difference(mean, float(low), float(high), max(float(test.pvalue), chance), len(sizes))


def paper_tests(
    accuracies: Mapping[str, Sequence[float]],
) -> Iterator[tuple[str, str, float, float]]:
    """(test, methods, statistic, p) of the action template paper, on each run's accuracy.

    They take runs to be independent, which runs on the same test clips are not.
    """
    names, samples = list(accuracies), list(accuracies.values())
    if len(samples) < 2 or min(map(len, samples)) < 2:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # equal scores give NaN, which is the right answer
        results: list[tuple[Any, ...]] = [
            ("Kolmogorov-Smirnov", name, *_lilliefors(sample))
            for name, sample in accuracies.items()
        ]
        results.append(("Levene", "all", *stats.levene(*samples, center="mean")))
        results.append(("ANOVA", "all", *stats.f_oneway(*samples)))
        tukey = stats.tukey_hsd(*samples)
        p_values = tukey.pvalue
    for test, about, statistic, p_value in results:
        yield test, about, float(statistic), float(p_value)
    for a, b in combinations(range(len(names)), 2):
        pair = f"{names[a]} - {names[b]}"
        yield "Tukey", pair, float(tukey.statistic[a, b]), float(p_values[a, b])


def _lilliefors(sample: Sequence[float]) -> tuple[float, float]:
    """The plain test hardly ever rejects a normal curve that was fitted to the same sample."""
    if len(sample) < 3 or not np.ptp(sample):
        return np.nan, np.nan
    test = stats.goodness_of_fit(stats.norm, sample, statistic="ks", random_state=0)
    return test.statistic, test.pvalue
