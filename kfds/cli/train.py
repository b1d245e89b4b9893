"""Train a classifier on a dataset, with a frozen backbone."""

from typing import Any

from kfds import extras
from kfds.cli import parser as shared


def configure(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DIR", help="its folder or URL")
    add("--out", metavar="RUN", help="default: runs/DATASET-MODEL-foldN-seedN")
    add("--fold", type=shared.whole, metavar="N", help="default 1")
    add("--seed", type=shared.whole, metavar="N", help="default 0")
    add("--overwrite", action="store_true", help="replace a run that kfds made in --out")
    shared.add_training_options(parser)


def run(**options: Any) -> None:
    extras.require("train")
    from kfds.training.train import train

    print(train(**options).summary)
