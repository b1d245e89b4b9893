"""Intervals, tests and verdicts."""

from itertools import islice

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from kfds.analysis.grid import Cell
from kfds.analysis.quality import summary_quality
from kfds.analysis.statistics import Difference, paired_difference, paper_tests
from kfds.analysis.verdict import verdict
from kfds.training.uncertainty import accuracy_interval


def test_the_normality_test_rejects_at_its_level():
    def rejected(samples):
        tests = paper_tests({str(number): sample for number, sample in enumerate(samples)})
        return np.mean([p < 0.05 for _, _, _, p in islice(tests, len(samples))])

    rng = np.random.default_rng(0)
    # At this size the plain test rejects a quarter of exponential samples.
    assert rejected(rng.exponential(size=(5, 40))) >= 0.8
    assert rejected(rng.normal(size=(4, 40))) < 0.3


def test_summary_quality_is_equations_12_to_14():
    features, kept = np.random.default_rng(0).normal(1, 1, (30, 8)), [2, 9, 11, 28]
    cosines = sklearn.pairwise.cosine_similarity(features)
    coverage = np.mean([max(cosines[i, j] for j in kept) for i in range(30)])
    redundancy = sum(cosines[p, q] for p in kept for q in kept if p != q) / (4 * 3)
    assert summary_quality(features, kept) == pytest.approx(
        (coverage, redundancy, 1 - redundancy), abs=1e-6
    )


def test_the_interval_treats_groups_as_the_unit():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=12)
    found = paired_difference(np.repeat(effects, 50), np.repeat(np.arange(12), 50))
    assert (found.low, found.high) == pytest.approx(
        stats.t.interval(0.95, 11, effects.mean(), stats.sem(effects))
    )
    groups = np.repeat(np.arange(30), rng.integers(1, 8, 30))
    trials = [paired_difference(rng.normal(size=30)[groups], groups) for _ in range(400)]
    assert 0.91 < np.mean([trial.low < 0 < trial.high for trial in trials]) < 0.98


def test_the_verdict_allows_for_the_number_of_comparisons():
    lucky = {Cell("motion", "frames", 4): Difference(0.03, 0.001, 0.059, 0.04, 200)}
    assert "motion at 4 frames is 3.0 points better" in verdict(lucky)
    assert "no difference" in verdict(
        lucky | {Cell("fps", "frames", 4): Difference(0, -1, 1, 1, 200)}
    )


def test_models_that_guess_get_no_verdict_and_the_limits_are_told():
    """40 clips of two classes, both models at 57.5%, and hardly a prediction that differs."""
    cell, groups = Cell("motion", "frames", 4), list(map(str, range(40)))
    hits = np.arange(40) < 23
    found = {cell: paired_difference(hits - np.roll(hits, 1).astype(int), groups)}
    assert accuracy_interval(hits, groups, 40)[0] < 0.5
    assert "no better than guessing" in verdict(found, {cell, cell.baseline})
    for guessing in ((), {cell, cell.baseline}):
        assert "under about 20 points" in verdict(found, guessing)
    assert paired_difference(np.arange(40) < 4, groups).p_value == stats.binomtest(4, 4).pvalue
    tied = paired_difference(np.zeros(40), groups)
    assert (tied.low, tied.high) == pytest.approx((-0.072, 0.072), abs=1e-3)


def test_the_detectable_difference_is_found_four_times_in_five():
    rng, groups = np.random.default_rng(0), np.arange(60)
    least = np.mean(
        [paired_difference(rng.normal(0, 0.5, 60), groups).detectable() for _ in range(30)]
    )
    trials = [paired_difference(rng.normal(least, 0.5, 60), groups) for _ in range(300)]
    assert 0.73 < np.mean([trial.p_value < 0.05 for trial in trials]) < 0.87


def test_an_accuracys_interval_is_the_exact_one_and_widens_with_groups():
    hits = np.arange(50) < 30
    exact = stats.binomtest(30, 50).proportion_ci()
    assert accuracy_interval(hits, range(50), 50) == pytest.approx(exact, abs=3e-3)
    assert accuracy_interval([True] * 9, "aaaaaaaaa", 9) is None
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(15), 6)
    draws = (rng.random(90) < rng.beta(0.7, 0.3, 15)[groups] for _ in range(400))
    covered = [
        low <= 0.7 <= high for low, high in (accuracy_interval(h, groups, 90) for h in draws)
    ]
    assert 0.93 < np.mean(covered) < 0.995
