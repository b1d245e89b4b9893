"""A comparison's table, CSV files, plot and verdict."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from kfds.analysis.comparison import Comparison, ComparisonRow
from kfds.analysis.grid import BASELINE, Cell
from kfds.analysis.quality import Quality
from kfds.analysis.statistics import Difference, paired_difference, paper_tests
from kfds.analysis.verdict import Differences, level_for, verdict
from kfds.common.arrays import Array
from kfds.common.text import columns, csv_bytes, plural, size_text, wrapped
from kfds.training.precision import (
    blocks_of,
    jackknife_interval,
    mean_of_known,
    precision_means,
    pseudo_values,
)
from kfds.training.results import ClipCounts, Scores
from kfds.training.uncertainty import accuracy_interval, commonest_share

# By run and key: 1 if it is right, and its group. With several labels, the jackknife's values.
Outcomes = dict[tuple[int, str], tuple[float, str]]


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    counts: list[ClipCounts]  # of each fold
    tests: list[Scores]  # one for each fold and seed, in the same order in every result
    qualities: list[Quality]  # one for each sampled clip
    keyframes: float  # per clip, like the next two
    stored_bytes: float
    inference_seconds: float

    @property
    def has_several_labels(self) -> bool:
        return bool(self.tests[0].classes)

    @property
    def measure(self) -> str:
        """What `accuracy` and its interval hold."""
        return "mAP" if self.has_several_labels else "accuracy"

    @cached_property
    def _precision_means(self) -> Array:
        """Over the runs: with all clips, and then without each block of groups."""
        blocks = blocks_of(clip.group for test in self.tests for clip in test.predictions)
        by_run = [precision_means(test.predictions, test.classes, blocks) for test in self.tests]
        return mean_of_known(np.array(by_run))

    def outcomes(self) -> Outcomes:
        if self.has_several_labels:
            values = pseudo_values(self._precision_means).tolist()
            return {(0, str(block)): (value, str(block)) for block, value in enumerate(values)}
        return {
            (number, p.key): (p.truth == p.predicted, p.group)
            for number, test in enumerate(self.tests)
            for p in test.predictions
        }

    @property
    def accuracy(self) -> float:
        return float(np.mean([right for right, _ in self.outcomes().values()]))

    @cached_property
    def interval(self) -> tuple[float, float]:
        if self.has_several_labels:
            return jackknife_interval(self._precision_means) or (math.nan, math.nan)
        outcomes = self.outcomes()
        hits, groups = zip(*outcomes.values(), strict=True)
        clips = len({key for _, key in outcomes})
        return accuracy_interval(hits, groups, clips) or (math.nan, math.nan)

    @property
    def commonest(self) -> float:
        if self.has_several_labels:
            return float(np.mean([test.guessed_precision or 0 for test in self.tests]))
        return commonest_share([clip.truth for test in self.tests for clip in test.predictions])

    def precision_of(self, class_name: str) -> float:
        found = (test.per_class[class_name] for test in self.tests if class_name in test.per_class)
        values = [scores.average_precision for scores in found if scores.support]
        return float(mean_of_known(np.array([math.nan, *values])))

    @property
    def beats_guessing(self) -> bool:
        return self.interval[0] > self.commonest

    @property
    def macro_f1(self) -> float:
        return float(np.mean([test.macro_f1 for test in self.tests]))

    @property
    def quality(self) -> Quality:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # single keyframes have no redundancy
            return Quality(
                *np.nanmean(self.qualities or [Quality(np.nan, np.nan, np.nan)], axis=0).tolist()
            )


def write_results(folder: Path, results: list[CellResult]) -> Comparison:
    by_cell = {result.cell: result for result in results}
    differences = {
        result.cell: difference_of(result.outcomes(), by_cell[baseline].outcomes())
        for result in results
        if (baseline := result.cell.baseline)
    }
    tests = _paper_tests(results)
    rows = [
        _row(result, differences.get(result.cell), level_for(differences)) for result in results
    ]
    (folder / "results.csv").write_bytes(csv_bytes([ComparisonRow._fields, *map(_cells, rows)]))
    (folder / "tests.csv").write_bytes(
        csv_bytes([("budget", "test", "methods", "statistic", "p"), *tests])
    )
    _plot(results, differences, folder / "accuracy.png")
    overall = [
        (budget, test, f"{statistic:.3g}", f"{p_value:.3g}")
        for budget, test, methods, statistic, p_value in tests
        if methods == "all"
    ]
    guessing = {result.cell for result in results if not result.beats_guessing}
    said = verdict(differences, guessing, results[0].measure)
    blocks = [_sizes(results[0]), columns(_table_rows(results, differences)), _legend(results[0])]
    if results[0].has_several_labels:
        blocks.append(columns(_by_class(results)))
    if overall:
        blocks.append(
            columns([("budget", "test on the runs' accuracies", "statistic", "p"), *overall])
        )
    blocks.append(
        f"In {folder}: results.csv, tests.csv (with Kolmogorov-Smirnov and Tukey), accuracy.png."
    )
    text = "\n\n".join(["\n".join(wrapped(said)), *blocks])
    (folder / "results.txt").write_text(text + "\n", "utf-8")
    return Comparison(folder, rows, said, text)


def _by_class(results: list[CellResult]) -> Iterator[list[str]]:
    yield ["average precision", *(result.cell.name for result in results)]
    for name in sorted({name for test in results[0].tests for name in test.per_class}):
        precisions = (100 * result.precision_of(name) for result in results)
        yield [name, *("" if math.isnan(value) else f"{value:.1f}" for value in precisions)]


def _legend(result: CellResult) -> str:
    measure, guess = "Accuracy", "Always guessing the commonest class"
    if result.has_several_labels:
        measure, guess = "Mean average precision", "Guessing"
    text = (
        f"{measure} and F1 are in percent, over {plural(len(result.tests), 'run')} a row. "
        f"{guess} scores {100 * result.commonest:.1f}."
    )
    if result.qualities:
        text += f" The summary scores rest on {plural(len(result.qualities), 'clip')}."
    return text


def _sizes(result: CellResult) -> str:
    def each(name: str) -> str:
        counts = [getattr(fold, name) for fold in result.counts]
        low, high = min(counts), max(counts)
        return f"{low:,} {name}" if low == high else f"{low:,} to {high:,} {name}"

    clips = {clip.key for test in result.tests for clip in test.predictions}
    groups = {clip.group for test in result.tests for clip in test.predictions}
    text = (
        f"{plural(len(result.counts), 'fold')} of {each('train')}, {each('val')} and "
        f"{each('test')} clips. In all, {plural(len(clips), 'clip')} of "
        f"{plural(len(groups), 'group')} were tested."
    )
    if leaking := max(test.leaking for test in result.tests):
        text += (
            f" LEAKS: up to {leaking:,} of a fold's share a group or frames with training clips."
        )
    return text


def difference_of(mine: Outcomes, theirs: Outcomes) -> Difference:
    found = paired_difference(
        [right - theirs[case][0] for case, (right, _) in mine.items()],
        [group for _, group in mine.values()],
    )
    return found._replace(low=max(found.low, -1), high=min(found.high, 1))


def _paper_tests(results: list[CellResult]) -> list[tuple[str, str, str, float, float]]:
    accuracies: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for result in results:
        accuracies[result.cell.budget][result.cell.method] = [
            test.mean_average_precision or test.accuracy for test in result.tests
        ]
    return [(budget, *test) for budget, runs in accuracies.items() for test in paper_tests(runs)]


def _row(result: CellResult, difference: Difference | None, level: float) -> ComparisonRow:
    difference = difference or Difference(math.nan, math.nan, math.nan, math.nan)
    quality = result.quality
    accuracy_low, accuracy_high = result.interval
    return ComparisonRow(
        method=result.cell.method,
        budget=result.cell.budget,
        frames_per_clip=result.keyframes,
        accuracy=result.accuracy,
        macro_f1=result.macro_f1,
        difference=difference.mean,
        ci_low=difference.low,
        ci_high=difference.high,
        p_value=difference.p_value,
        coverage=quality.coverage,
        redundancy=quality.redundancy,
        diversity=quality.diversity,
        bytes_per_clip=result.stored_bytes,
        inference_seconds_per_clip=result.inference_seconds,
        accuracy_low=accuracy_low,
        accuracy_high=accuracy_high,
        commonest_class=result.commonest,
        detectable=difference.detectable(level),
        measure=result.measure,
    )


def _cells(row: ComparisonRow) -> list[object]:
    method, budget, *numbers, measure = row
    rounded = ("" if math.isnan(number) else round(number, 6) for number in numbers)
    return [method, budget, *rounded, measure]


def _table_rows(results: list[CellResult], differences: Differences) -> list[tuple[str, ...]]:
    names = (
        "method",
        "budget",
        "frames",
        f"{results[0].measure} (95%)",
        "F1",
        f"vs {BASELINE} (95%)",
    )
    rows: list[tuple[str, ...]] = [(*names, *Quality._fields, "bytes/clip", "ms/clip")]
    for result in results:
        d = differences.get(result.cell)
        rows.append(
            (
                result.cell.method,
                result.cell.budget,
                f"{result.keyframes:.1f}",
                "{:.1f} ({:.1f} to {:.1f})".format(
                    *100 * np.array([result.accuracy, *result.interval])
                ),
                f"{100 * result.macro_f1:.1f}",
                f"{100 * d.mean:+.1f} ({100 * d.low:+.1f} to {100 * d.high:+.1f})" if d else "",
                *("" if math.isnan(score) else f"{score:.4f}" for score in result.quality),
                size_text(result.stored_bytes),
                f"{1000 * result.inference_seconds:.0f}",
            )
        )
    return rows


def _plot(results: list[CellResult], differences: Differences, path: Path) -> None:
    """Accuracy against frames kept, with the paired interval around each point."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    methods: dict[str, list[CellResult]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.keyframes):
        methods[result.cell.method].append(result)
    figure = Figure((9, 5), layout="constrained")
    axes = figure.subplots()
    for number, (method, points) in enumerate(methods.items()):
        found = [differences.get(result.cell) for result in points]
        colour = colormaps["tab20"]((2 * number + number // 10) % 20)  # its ten dark ones first
        axes.errorbar(
            [result.keyframes * 1.012**number for result in points],  # side by side, not on top
            [100 * result.accuracy for result in points],
            [100 * (d.high - d.mean) if d else 0 for d in found],
            label=method,
            color="black" if method == BASELINE else colour,
            marker="o",
            linewidth=2 if method == BASELINE else 0.8,
        )
    guessed = 100 * results[0].commonest
    axes.axhline(guessed, color="grey", linestyle="--", linewidth=0.8, label="guessing")
    ticks = sorted({round(result.keyframes) for result in results})
    axes.set(xscale="log", xlabel="frames kept per clip", ylabel=f"test {results[0].measure} (%)")
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    title = f"Bars: 95% interval of the difference from {BASELINE}. Methods are nudged sideways."
    axes.set_title(title, size=10)
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)
