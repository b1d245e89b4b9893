"""Build, train and score several methods against uniform sampling at the same budget."""

from typing import Any

from kfds import extras
from kfds.cli import parser as shared


def configure(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("recipe", help="see kfds list, or a .csv or .toml file")
    add("--out", metavar="DIR", help="default: RECIPE-compare")
    add("--methods", action=shared.Listed, metavar="NAME", help="default norm_rows")
    add("--ratios", action=shared.Listed, item=shared.share, metavar="R", help="budgets")
    add(
        "--frames",
        action=shared.Listed,
        item=shared.whole,
        metavar="K",
        help="budgets (default 16)",
    )
    add("--folds", action=shared.Listed, item=shared.whole, metavar="N", help="default: all")
    add("--seeds", action=shared.Listed, item=shared.whole, metavar="N", help="default 0 1 2")
    add("--quality-clips", type=shared.whole, metavar="N", help="clips for coverage (default 32)")
    add("--overwrite", action="store_true", help="replace cells that were made with other settings")
    add("--workers", type=shared.whole, metavar="N", help="default: one per core")
    shared.add_clip_options(parser)
    shared.add_storage_options(parser)
    shared.add_decoding_options(parser)
    shared.add_training_options(parser)


def run(**options: Any) -> None:
    extras.require("train")
    from kfds.analysis.compare import compare

    print(compare(**options))
