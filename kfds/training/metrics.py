"""Scores of a set of predictions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kfds.common.arrays import Array
from kfds.training.examples import Example, related
from kfds.training.results import ClassScores, ClipPrediction, Scores

MAX_NAMED_CLASSES = 120


def score(
    examples: Sequence[Example],
    probabilities: Array,
    classes: list[str],
    trained_on: Iterable[Example] = (),
) -> Scores:
    """A clip of a class that the run never saw counts as wrong."""
    ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :5]
    tops = [[classes[number] for number in row] for row in ranked]
    pairs = [(example.truth, top[0]) for example, top in zip(examples, tops, strict=True)]
    actual = Counter(truth for truth, _ in pairs)
    predicted = Counter(top[0] for top in tops)
    hits = Counter(truth for truth, guess in pairs if truth == guess)
    per_class = {
        name: ClassScores(
            precision=hits[name] / max(predicted[name], 1),
            recall=hits[name] / max(actual[name], 1),
            f1=2 * hits[name] / (actual[name] + predicted[name]),
            support=actual[name],
        )
        for name in sorted(actual | predicted)
    }
    among_five = sum(e.truth in top for e, top in zip(examples, tops, strict=True))
    return Scores(
        clips=len(pairs),
        accuracy=hits.total() / len(pairs),
        top5=among_five / len(pairs) if len(classes) > 5 else None,
        leaking=len(related(examples, trained_on)),
        macro_f1=sum(scores.f1 for scores in per_class.values()) / len(per_class),
        per_class=per_class,
        predictions=[
            ClipPrediction(e.key, e.source_sha256, e.group, e.truth, top[0], probability)
            for e, top, probability in zip(
                examples, tops, probabilities.max(axis=1).tolist(), strict=True
            )
        ],
    )


def draw_confusion(scores: Scores, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    names = {name: number for number, name in enumerate(scores.per_class)}
    counts = np.zeros((len(names), len(names)), int)
    for prediction in scores.predictions:
        counts[names[prediction.truth], names[prediction.predicted]] += 1
    side = min(20, 5 + 0.13 * len(names))
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), "Blues", vmin=0, vmax=1)
    axes.set(title=title, xlabel="predicted", ylabel="true")
    if len(names) <= MAX_NAMED_CLASSES:
        labels = [name[:30] for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90, size=8, parse_math=False)
        axes.set_yticks(range(len(names)), labels, size=8, parse_math=False)
    if len(names) <= 20:
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts[row].sum() / 2 else "black"
            axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
    figure.savefig(path)
