"""The functions that need the extra `train`. They load torch only when they are called."""

from collections.abc import Iterator

from kfds import extras
from kfds.analysis.comparison import Comparison
from kfds.options.base import takes
from kfds.options.training import CompareOptions, EvaluateOptions, PredictOptions, TrainOptions
from kfds.training.results import Prediction, Scores, TrainResult


@takes(TrainOptions)
def train(options: TrainOptions) -> TrainResult:
    """Train a classifier on a dataset, with a frozen backbone.

    The same call continues an interrupted run.
    """
    extras.require("train")
    from kfds.training.train import train_dataset

    return train_dataset(options)


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Scores:
    """Score a trained run on a dataset's clips.

    Classes are matched by name. Clips that the run trained on, or their groups, raise InputError.
    """
    extras.require("train")
    from kfds.training.evaluate import evaluate_run

    return evaluate_run(options)


@takes(PredictOptions)
def predictions(options: PredictOptions) -> Iterator[Prediction]:
    """Classify videos with a trained run, giving each result as soon as it is known."""
    extras.require("train")
    from kfds.training.predict import Predictor

    return Predictor(options).each()


@takes(PredictOptions)
def predict(options: PredictOptions) -> list[Prediction]:
    """Classify videos with a trained run.

    A video that cannot be read does not raise: see its prediction's `error`.
    """
    return list(predictions(**options.given()))


@takes(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Build, train and score several methods against uniform sampling at the same budget.

    Every step is kept, so the same call continues, and a wider one reuses what is there.
    """
    extras.require("train")
    from kfds.analysis.compare import compare_methods

    return compare_methods(options)
