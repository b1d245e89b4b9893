"""Show the keyframes of one video, and optionally save them as images."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kfds.cli import parser as shared
from kfds.locations import check_new_folder, local_path
from kfds.text import columns

if TYPE_CHECKING:
    from kfds.pipeline.single import Keyframes

IMAGE_QUALITY = 95


def configure(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("video")
    add("--json", dest="as_json", action="store_true", help="print JSON, with every frame's score")
    add("--out", metavar="DIR", help="a new or empty folder for the keyframes, as JPEG files")
    add("--size", type=shared.side, metavar="N|native", help="cap on their shorter side")
    shared.add_selection_options(parser)
    shared.add_decoding_options(parser)


def run(
    as_json: bool = False, out: str = "", size: Any = "native", params: Any = (), **options: Any
) -> None:
    from kfds.pipeline.single import select

    if out:
        check_new_folder("--out", local_path("--out", out))
    found = select(size=None if size == "native" else size, params=dict(params), **options)
    if out:
        _save(found, local_path("--out", out))
    scores: list[float | None] = [None] * found.num_frames
    if found.scores is not None:
        scores = [None if math.isnan(score) else score for score in found.scores.tolist()]
    indices, times = found.frame_indices.tolist(), found.timestamps.tolist()
    if as_json:
        result = {
            "num_frames": found.num_frames,
            "frame_indices": indices,
            "timestamps": times,
            "scores": [scores[index] for index in indices],
            "all_scores": scores,
            "threshold": found.threshold,
            "note": found.note,
        }
        print(json.dumps(result))
        return
    rows = [
        (index, f"{time:.3f}", "-" if scores[index] is None else f"{scores[index]:.6g}")
        for index, time in zip(indices, times, strict=True)
    ]
    print(columns([("frame", "seconds", "score"), *rows]))
    threshold = "" if found.threshold is None else f"threshold {found.threshold:.9g}"
    kept = f"{len(indices)} of {found.num_frames} frames"
    print("; ".join(filter(None, (kept, threshold, found.note))))


def _save(found: "Keyframes", folder: Path) -> None:
    import simplejpeg

    folder.mkdir(parents=True, exist_ok=True)
    for index, time, rgb in zip(
        found.frame_indices, found.timestamps, found.pictures(), strict=True
    ):
        path = folder / f"{index:06}_{time:.3f}s.jpg"
        path.write_bytes(simplejpeg.encode_jpeg(rgb, IMAGE_QUALITY))
