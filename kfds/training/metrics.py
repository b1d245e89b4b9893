"""Scores of a set of predictions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kfds.common.arrays import Array
from kfds.training.examples import Example, related
from kfds.training.precision import (
    average_precision,
    blocks_of,
    jackknife_interval,
    label_flags,
    precision_means,
    scored_classes,
)
from kfds.training.results import ClassScores, ClipPrediction, Scores
from kfds.training.segments import decided

MAX_NAMED_CLASSES = 120


def score(
    examples: Sequence[Example],
    probabilities: Array,
    classes: list[str],
    trained_on: Iterable[Example] = (),
) -> Scores:
    """A clip of a class that the run never saw counts as wrong."""
    if examples[0].labels:
        return _score_several(examples, probabilities, classes, trained_on)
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


def _score_several(
    examples: Sequence[Example],
    probabilities: Array,
    classes: list[str],
    trained_on: Iterable[Example],
) -> Scores:
    unseen = sorted({name for example in examples for name in example.labels} - set(classes))
    classes = [*classes, *unseen]
    probabilities = np.pad(probabilities.astype(float).round(7), [(0, 0), (0, len(unseen))])
    predictions = []
    for example, row in zip(examples, probabilities, strict=True):
        likeliest = classes[row.argmax()]
        truth = likeliest if likeliest in example.labels else example.truth
        known = example.key, example.source_sha256, example.group, truth, likeliest
        predictions.append(
            ClipPrediction(*known, float(row.max()), [*example.labels], row.tolist())
        )
    truths, chosen = label_flags(predictions, classes), decided(probabilities)
    per_class = {
        name: _class_scores(truths[:, n], chosen[:, n], probabilities[:, n])
        for name, n in sorted(zip(classes, range(len(classes)), strict=True))
        if truths[:, n].any() or chosen[:, n].any()
    }
    scored = scored_classes(truths, classes)
    means = precision_means(predictions, classes, blocks_of(example.group for example in examples))
    return Scores(
        clips=len(examples),
        accuracy=float(np.mean([clip.truth == clip.predicted for clip in predictions])),
        top5=None,
        leaking=len(related(examples, trained_on)),
        macro_f1=float(np.mean([per_class[classes[number]].f1 for number in scored])),
        per_class=per_class,
        predictions=predictions,
        classes=classes,
        mean_average_precision=float(means[0]),
        precision_interval=jackknife_interval(means),
        guessed_precision=float(truths[:, scored].mean()),
    )


def _class_scores(truths: Array, chosen: Array, probabilities: Array) -> ClassScores:
    hits, actual, predicted = int((truths & chosen).sum()), int(truths.sum()), int(chosen.sum())
    ap = average_precision(truths, probabilities, np.ones((1, len(truths))))[0]
    return ClassScores(
        precision=hits / max(predicted, 1),
        recall=hits / max(actual, 1),
        f1=2 * hits / (actual + predicted),
        support=actual,
        average_precision=float(ap) if actual else None,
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
