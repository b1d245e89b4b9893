"""A comparison's table, CSV files, plot and verdict."""

import math
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from kfds.analysis.comparison import Comparison, ComparisonRow
from kfds.analysis.grid import BASELINE, Cell
from kfds.analysis.quality import Quality
from kfds.analysis.statistics import Difference, paired_difference, paper_tests
from kfds.analysis.verdict import Differences, level_for, verdict
from kfds.common.text import columns, csv_bytes, plural, size_text
from kfds.training.results import ClipCounts, Scores
from kfds.training.uncertainty import accuracy_interval, commonest_share

Outcomes = dict[tuple[int, str], tuple[bool, str]]  # (run, key) -> (whether right, its group)


@dataclass(frozen=True)
class Result:
    cell: Cell
    counts: list[ClipCounts]  # of each fold
    tests: list[Scores]  # one for each fold and seed, in the same order in every result
    qualities: list[Quality]  # one for each sampled clip
    keyframes: float  # per clip, like the next two
    stored_bytes: float
    inference_seconds: float

    def outcomes(self) -> Outcomes:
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
        outcomes = self.outcomes()
        hits, groups = zip(*outcomes.values(), strict=True)
        clips = len({key for _, key in outcomes})
        return accuracy_interval(hits, groups, clips) or (math.nan, math.nan)

    @property
    def commonest(self) -> float:
        return commonest_share([own.truth for test in self.tests for own in test.predictions])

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


def write_results(folder: Path, results: list[Result]) -> Comparison:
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
    overall = [(b, t, f"{s:.3g}", f"{p:.3g}") for b, t, about, s, p in tests if about == "all"]
    said = verdict(differences, {result.cell for result in results if not result.beats_guessing})
    sampled = len(results[0].qualities)
    blocks = [
        _sizes(results[0]),
        columns(_table_rows(results, differences)),
        f"Accuracy and F1 are in percent, over {plural(len(results[0].tests), 'run')} a row. "
        f"Always guessing the commonest class scores {100 * results[0].commonest:.1f}."
        + f" The summary scores rest on {plural(sampled, 'clip')}."
        * bool(sampled),
        columns(
            [("budget", "test on the runs' accuracies", "statistic", "p"), *overall] * bool(overall)
        ),
        f"In {folder}: results.csv, tests.csv (with Kolmogorov-Smirnov and Tukey), accuracy.png.",
        said,
    ]
    text = "\n\n".join(filter(None, blocks))
    (folder / "results.txt").write_text(text + "\n", "utf-8")
    return Comparison(folder, rows, said, text)


def _sizes(result: Result) -> str:
    def each(name: str) -> str:
        counts = [getattr(own, name) for own in result.counts]
        low, high = min(counts), max(counts)
        return f"{low:,} {name}" if low == high else f"{low:,} to {high:,} {name}"

    predictions = [own for test in result.tests for own in test.predictions]
    text = (
        f"{plural(len(result.counts), 'fold')} of {each('train')}, {each('val')} and "
        f"{each('test')} clips. In all, {plural(len({own.key for own in predictions}), 'clip')} of "
        f"{plural(len({own.group for own in predictions}), 'group')} were tested."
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


def _paper_tests(results: list[Result]) -> list[tuple[str, str, str, float, float]]:
    accuracies: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for result in results:
        accuracies[result.cell.budget][result.cell.method] = [t.accuracy for t in result.tests]
    return [(budget, *test) for budget, runs in accuracies.items() for test in paper_tests(runs)]


def _row(r: Result, difference: Difference | None, level: float) -> ComparisonRow:
    return ComparisonRow(
        r.cell.method,
        r.cell.budget,
        r.keyframes,
        r.accuracy,
        r.macro_f1,
        *(difference or Difference(math.nan, math.nan, math.nan, math.nan))[:4],
        *r.quality,
        r.stored_bytes,
        r.inference_seconds,
        *r.interval,
        r.commonest,
        difference.detectable(level) if difference else math.nan,
    )


def _cells(row: ComparisonRow) -> list[object]:
    return [*row[:2], *("" if math.isnan(number) else round(number, 6) for number in row[2:])]


def _table_rows(results: list[Result], differences: Differences) -> list[tuple[str, ...]]:
    names = "method", "budget", "frames", "accuracy (95%)", "F1", f"vs {BASELINE} (95%)"
    rows: list[tuple[str, ...]] = [(*names, *Quality._fields, "bytes/clip", "ms/clip")]
    for r in results:
        d = differences.get(r.cell)
        rows.append(
            (
                r.cell.method,
                r.cell.budget,
                f"{r.keyframes:.1f}",
                "{:.1f} ({:.1f} to {:.1f})".format(*100 * np.array([r.accuracy, *r.interval])),
                f"{100 * r.macro_f1:.1f}",
                f"{100 * d.mean:+.1f} ({100 * d.low:+.1f} to {100 * d.high:+.1f})" if d else "",
                *("" if math.isnan(score) else f"{score:.4f}" for score in r.quality),
                size_text(r.stored_bytes),
                f"{1000 * r.inference_seconds:.0f}",
            )
        )
    return rows


def _plot(results: list[Result], differences: Differences, path: Path) -> None:
    """Accuracy against frames kept, with the paired interval around each point."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    methods: dict[str, list[Result]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.keyframes):
        methods[result.cell.method].append(result)
    figure = Figure((9, 5), layout="constrained")
    axes = figure.subplots()
    for number, (method, own) in enumerate(methods.items()):
        found = [differences.get(result.cell) for result in own]
        axes.errorbar(
            [result.keyframes * 1.012**number for result in own],  # side by side, not on top
            [100 * result.accuracy for result in own],
            [100 * (d.high - d.mean) if d else 0 for d in found],
            label=method,
            color="black"
            if method == BASELINE
            else colormaps["tab20"]((2 * number + number // 10) % 20),
            marker="o",
            linewidth=2 if method == BASELINE else 0.8,
        )
    ticks = sorted({round(result.keyframes) for result in results})
    axes.set(xscale="log", xlabel="frames kept per clip", ylabel="test accuracy (%)")
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    title = f"Bars: 95% interval of the difference from {BASELINE}. Methods are nudged sideways."
    axes.set_title(title, size=10)
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)
