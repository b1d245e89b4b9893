"""Score a trained run on a dataset's clips."""

import json
from typing import Any

from kfds import extras
from kfds.cli import parser as shared


def configure(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("run_folder", metavar="RUN")
    add("dataset", metavar="DIR")
    add("--split", metavar="NAME", help="test (default), val, train, unused or all")
    add("--fold", type=shared.whole, metavar="N", help="default: the run's")
    add("--json", dest="as_json", action="store_true", help="print every score and prediction")
    shared.add_device_option(parser)


def run(as_json: bool = False, **options: Any) -> None:
    extras.require("train")
    from kfds.training.evaluate import evaluate
    from kfds.training.metrics import headline

    scores = evaluate(**options)
    print(json.dumps(scores) if as_json else headline(scores))
