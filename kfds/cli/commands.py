"""Each command calls its Python function and prints the result. It may return an exit status."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import kfds
from kfds.cli.listing import list_everything
from kfds.cli.select import select
from kfds.common.text import columns, plural
from kfds.errors import VideoError
from kfds.options.base import Options
from kfds.options.building import BuildOptions, SelectOptions
from kfds.options.datasets import DatasetOptions, ExportOptions, MergeOptions, ReportOptions
from kfds.options.training import CompareOptions, EvaluateOptions, PredictOptions, TrainOptions

if TYPE_CHECKING:
    from kfds.training.results import Prediction

SOME_CLIPS_FAILED = 3
FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Command:
    run: Callable[..., int | None]  # its docstring is its help
    options: type[Options] = Options
    resumes: bool = False
    extra_flags: dict[str, dict[str, Any]] = field(default_factory=dict)  # for argparse


def build(**options: Any) -> int:
    """Build a keyframe dataset from a folder, a table or a recipe; or from its manifest."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin against the workers
    result = kfds.build(**options)
    for failure in result.failures[:FAILURES_SHOWN]:
        print(f"failed: {failure.source}: {failure.reason}", file=sys.stderr)
    print(result.summary)
    return SOME_CLIPS_FAILED if result.failures else 0


def merge(**options: Any) -> None:
    """Copy datasets into one, without decoding or their videos."""
    print(kfds.merge(**options).summary)


def info(**options: Any) -> None:
    """Describe a built dataset."""
    print(kfds.info(**options).summary)


def verify(**options: Any) -> int:
    """Check a dataset's hashes, and its shards against its manifest."""
    result = kfds.verify(**options)
    print(result.summary)
    return int(not result.intact)


def report(**options: Any) -> None:
    """Write one self-contained HTML page that shows what a dataset kept, or where a run errs."""
    print(kfds.report(**options))


def export(**options: Any) -> None:
    """Write a dataset as plain files, for other trainers and for labelling tools."""
    result = kfds.export(**options)
    print(f"exported {plural(result.clips, 'clip')} to {result.path}")


def train(**options: Any) -> None:
    """Train a classifier on a dataset: its head, or with --finetune its backbone too."""
    print(kfds.train(**options).summary)


def evaluate(as_json: bool = False, **options: Any) -> None:
    """Score a trained run on a dataset's clips."""
    import msgspec

    scores = kfds.evaluate(**options)
    if as_json:
        print(json.dumps(msgspec.to_builtins(scores)))
    elif scores.classes:
        print(f"{scores.by_class}\n\n{scores.summary}")
    else:
        print(scores.summary)


def predict(as_json: bool = False, **options: Any) -> int:
    """Classify videos with a trained run; with a run on windows, say what happens when."""
    from kfds.experiments import predictions

    failed = answered = 0
    for found in predictions(**options):
        if found.error:
            print(f"kfds: {found.error}", file=sys.stderr)
            failed += 1
        if not found.probabilities:
            continue
        answered += 1
        if as_json:
            print(json.dumps({k: value for k, value in found.record().items() if k != "error"}))
        else:
            print(f"{found.video}: {len(found.frame_indices)} keyframes, {found.seconds:.2f} s")
            print(columns(("", *cells) for cells in _answers(found)))
    if not answered:
        return VideoError.exit_status
    return SOME_CLIPS_FAILED if failed else 0


def _answers(found: "Prediction") -> list[list[str]]:
    if found.windows:
        rows = [
            [f"{start:.2f} to {end:.2f} s", *(f"{chance:.3f}" for chance in chances.values())]
            for start, end, chances in found.windows
        ]
        return [["", *found.windows[0].probabilities], *rows]
    if found.segments is None:
        return [[name, f"{chance:.3f}"] for name, chance in found.probabilities.items()]
    return [
        [f"{start:.2f} to {end:.2f} s", name, f"{chance:.3f}"]
        for start, end, name, chance in found.segments
    ] or [["only background"]]


def compare(**options: Any) -> None:
    """Build, train and score several methods against uniform sampling at the same budget."""
    print(kfds.compare(**options).summary)


def _json(help: str) -> dict[str, dict[str, Any]]:
    return {"--json": {"dest": "as_json", "action": "store_true", "help": help}}


COMMANDS = {
    "build": Command(build, BuildOptions, resumes=True),
    "merge": Command(merge, MergeOptions, resumes=True),
    "select": Command(
        select,
        SelectOptions,
        extra_flags=_json("Print JSON, with every frame's score.")
        | {"--out": {"metavar": "DIR", "help": "A new or empty folder for the keyframes as JPEG."}},
    ),
    "list": Command(list_everything),
    "info": Command(info, DatasetOptions),
    "verify": Command(verify, DatasetOptions),
    "report": Command(report, ReportOptions),
    "export": Command(export, ExportOptions, resumes=True),
    "train": Command(train, TrainOptions, resumes=True),
    "evaluate": Command(
        evaluate, EvaluateOptions, extra_flags=_json("Print every score and prediction.")
    ),
    "predict": Command(predict, PredictOptions, extra_flags=_json("Print a JSON line per video.")),
    "compare": Command(compare, CompareOptions, resumes=True),
}
