"""Classify videos with a trained run."""

import json
import sys
from typing import Any

from kfds import extras
from kfds.cli import parser as shared
from kfds.cli.build import SOME_CLIPS_FAILED
from kfds.errors import VideoError, check_whole
from kfds.text import columns


def configure(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("run_folder", metavar="RUN")
    add("videos", nargs="+", metavar="VIDEO")
    add("--top", type=shared.whole, metavar="N", help="how many classes to show (default 5)")
    add("--method", metavar="module:function", help="confirm the run's own selection function")
    add("--json", dest="as_json", action="store_true", help="print a JSON line per video")
    shared.add_device_option(parser)


def run(videos: list[str], top: int = 5, as_json: bool = False, **options: Any) -> int:
    extras.require("train")
    from kfds.training.predict import Predictor

    check_whole("--top", top)
    predictor = Predictor(**options)
    failed = 0
    for video in videos:
        try:
            found = predictor(video)
        except VideoError as error:
            print(f"kfds: {error}", file=sys.stderr)
            failed += 1
            continue
        ranked = sorted(found.probabilities.items(), key=lambda item: -item[1])[:top]
        if as_json:
            print(json.dumps({"video": video, **vars(found), "probabilities": dict(ranked)}))
        else:
            print(f"{video}: {len(found.frame_indices)} keyframes, {found.seconds:.2f} s")
            print(columns(("", name, f"{probability:.3f}") for name, probability in ranked))
    return VideoError.exit_status if failed == len(videos) else SOME_CLIPS_FAILED * bool(failed)
