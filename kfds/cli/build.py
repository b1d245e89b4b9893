"""Build a keyframe dataset from a recipe, or rebuild one from its manifest."""

import os
import sys
from typing import Any

from kfds.cli import parser as shared

SOME_CLIPS_FAILED = 3
FAILURES_SHOWN = 10


def configure(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("recipe", nargs="?", default=None, help="see kfds list, or a .csv or .toml file")
    add("--from-manifest", metavar="FILE", help="replay this manifest's selection")
    add("--out", metavar="DIR", help="default: a folder named for recipe, method and budget")
    shared.add_clip_options(parser)
    shared.add_selection_options(parser).add_argument(
        "--dataset-ratio",
        type=shared.share,
        metavar="R",
        help="budget: one threshold, fitted to keep this share of all frames",
    )
    shared.add_storage_options(parser).add_argument(
        "--shard-size", type=shared.whole, metavar="N", help="clips per shard (default 128)"
    )
    shared.add_decoding_options(parser)
    add = parser.add_argument_group("running").add_argument
    add("--workers", type=shared.whole, metavar="N", help="default: one per core")
    add("--engine", metavar="local|ray", help="default local")
    add("--timeout", type=shared.number, metavar="S", help="seconds without progress (default 120)")
    add("--max-pixels", type=shared.whole, metavar="N", help="per frame (default 8192 × 8192)")
    add("--dry-run", action="store_true", help="count clips, and estimate size and time")
    add("--overwrite", action="store_true", help="replace a dataset that kfds made in --out")


def run(params: Any = (), **options: Any) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin against the workers
    from kfds.pipeline.build import build

    result = build(params=dict(params), **options)
    for failure in result.failures[:FAILURES_SHOWN]:
        print(f"failed: {failure.source}: {failure.reason}", file=sys.stderr)
    print(result.summary)
    return SOME_CLIPS_FAILED if result.failures else 0
