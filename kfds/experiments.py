"""The functions that need the extra `train`. They load torch only when they are called."""

import logging
from collections.abc import Iterator
from typing import cast

from kfds.analysis.comparison import Comparison
from kfds.common import extras
from kfds.common.text import plural, some
from kfds.disk.locations import Place
from kfds.errors import InputError
from kfds.options.base import takes
from kfds.options.training import CompareOptions, EvaluateOptions, PredictOptions, TrainOptions
from kfds.training.results import Prediction, Scores, TrainResult

logger = logging.getLogger(__name__)


@takes(TrainOptions)
def train(options: TrainOptions) -> TrainResult:
    """Train a classifier on a dataset: a head on a frozen backbone, or with `finetune` both.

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
    from kfds.training.inputs import checked_file, videos_in, why_unreadable, write_predictions
    from kfds.training.run import RunFolder

    run = RunFolder(options.run)
    run.finished()
    over_time = run.settings().dataset.predicts_over_time
    if options.windows and not over_time:
        raise InputError("--windows is for a run on --shots, or on --per-video and --clip-seconds.")
    out = None if options.out is None else checked_file(options.out)
    videos = videos_in(cast(list[Place], options.videos))
    problems = {video: why for video in videos if (why := why_unreadable(video))}
    if any(video not in problems for video in videos):
        if problems:
            logger.warning(
                "%s cannot be read: %s", plural(len(problems), "video"), some([*problems])
            )
        from kfds.training.predict import Predictor

        predictor = Predictor(options)
    found = []
    for video in videos:
        problem = problems.get(video)
        found.append(Prediction(video, {}, [], 0, problem) if problem else predictor.predict(video))
        yield found[-1]
    if out and found:
        write_predictions(out, found, over_time)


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
