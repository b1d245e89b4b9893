"""`kfds select`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kfds
from kfds.common.text import columns, some
from kfds.disk.folders import check_ours
from kfds.disk.locations import local_path

if TYPE_CHECKING:
    from kfds.pipeline.select_video import Keyframes

IMAGE_QUALITY = 95


def select(as_json: bool = False, out: str = "", **options: Any) -> None:
    """Show the keyframes of one video, and optionally save them as images."""
    if out:
        check_ours("--out", local_path("--out", out))
    found = kfds.select(**options)
    if out:
        _save(found, local_path("--out", out))
    scores: list[float | None] = [None] * found.num_frames
    if found.scores is not None:
        scores = [None if math.isnan(score) else score for score in found.scores.tolist()]
    indices = found.frame_indices.tolist()
    times = found.timestamps.tolist()
    if as_json:
        result: dict[str, Any] = {
            "num_frames": found.num_frames,
            "frame_indices": indices,
            "timestamps": times,
            "scores": [scores[index] for index in indices],
            "all_scores": scores,
            "threshold": found.threshold,
            "note": found.note,
        }
        if found.shots:
            result["shots"] = [shot._asdict() for shot in found.shots]
        print(json.dumps(result))
        return
    rows = [
        (index, f"{time:.3f}", "-" if scores[index] is None else f"{scores[index]:.6g}")
        for index, time in zip(indices, times, strict=True)
    ]
    print(_shots_table(found) if found.shots else columns([("frame", "seconds", "score"), *rows]))
    threshold = "" if found.threshold is None else f"threshold {found.threshold:.9g}"
    kept = f"{len(indices)} of {found.num_frames} frames"
    print("; ".join(filter(None, (kept, threshold, found.note))))


def _shots_table(found: "Keyframes") -> str:
    rows = [
        (
            number,
            f"{shot.start_seconds:.3f} to {shot.end_seconds:.3f}",
            f"{shot.start_frame} to {shot.start_frame + shot.num_frames - 1}",
            some(list(map(str, shot.frame_indices))),
        )
        for number, shot in enumerate(found.shots or (), 1)
    ]
    return columns([("shot", "seconds", "frames", "keyframes"), *rows])


def _save(found: "Keyframes", folder: Path) -> None:
    import simplejpeg

    folder.mkdir(parents=True, exist_ok=True)
    for index, time, rgb in zip(
        found.frame_indices, found.timestamps, found.pictures(), strict=True
    ):
        path = folder / f"{index:06}_{time:.3f}s.jpg"
        path.write_bytes(simplejpeg.encode_jpeg(rgb, IMAGE_QUALITY))
