"""The videos that `predict` is given, and the file that it writes. They need no torch."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kfds.common.text import csv_bytes
from kfds.disk import footage, locations
from kfds.disk.folders import drafted, names_in
from kfds.errors import InputError, VideoError
from kfds.sources.finding.files import Files
from kfds.sources.finding.skipped import look_over
from kfds.training.results import Prediction
from kfds.video.opening import VideoFile

OPENINGS: dict[str, bytes | tuple[bytes, ...]] = {
    ".csv": (b"video,class,", b"video,start,end,"),
    ".json": b'[\n {\n  "video"',
    ".jsonl": b'{"video"',
}


def videos_in(places: Iterable[locations.Place]) -> list[str]:
    """A folder stands for the videos under it, unless it is itself one clip's frames."""
    videos = []
    for given in places:
        place = os.fspath(given)
        found = []
        location = locations.resolve(place)
        if locations.is_folder(location):
            files = Files(location)
            files.add_folder(location)
            others = look_over(files)
            found = sorted([*files.all_videos(), *others.videos, *others.frame_folders])
        videos += [locations.join(place, file.source) for file in found] or [place]
    return videos


def why_unreadable(video: str) -> str | None:
    """The problem that opening it shows. A remote file is not opened until it is fetched."""
    path = locations.resolve(video)
    try:
        if not locations.is_remote(path) or footage.is_frame_folder(path):
            with VideoFile(path).open_in_order():
                pass
    except (VideoError, OSError) as error:
        if isinstance(error, VideoError) and _is_folder_without_images(path):
            return f"{video}: the folder holds no videos or numbered images."
        return f"{video}: {error}."
    return None


def _is_folder_without_images(path: str) -> bool:
    return footage.is_frame_folder(path) and not any(map(footage.is_numbered_image, names_in(path)))


def checked_file(out: locations.Place) -> Path:
    path = locations.local_path("--out", out)
    opening = OPENINGS.get(path.suffix.lower())
    if opening is None:
        raise InputError(f"--out must end in {', '.join(OPENINGS)}, not {path.name!r}.")
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(opening)):
        raise InputError(f"--out must be a new file, or one of predictions; {path} is neither.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _top_classes(predictions: Sequence[Prediction]) -> Iterator[list[object]]:
    most = max(1, *(len(prediction.probabilities) for prediction in predictions))
    ranks = ["", *(f"_{rank}" for rank in range(2, most + 1))]
    header = [name + rank for rank in ranks for name in ("class", "probability")]
    yield ["video", *header, "error"]
    for prediction in predictions:
        cells: list[object] = []
        for name, probability in prediction.probabilities.items():
            cells += [name, round(probability, 6)]
        padding = [""] * (len(header) - len(cells))
        yield [prediction.video, *cells, *padding, prediction.error or ""]


def _over_time(predictions: Sequence[Prediction]) -> Iterator[list[object]]:
    """A row for each segment, or each window. One with only a video marks an incomplete answer."""
    some_window = next((found.windows[0] for found in predictions if found.windows), None)
    names = list(some_window.probabilities) if some_window else ["class", "probability"]
    yield ["video", "start", "end", *names]
    for found in predictions:
        for start, end, chances in found.windows or ():
            yield [found.video, start, end, *(round(chance, 6) for chance in chances.values())]
        for start, end, class_name, chance in () if some_window else found.segments or ():
            yield [found.video, start, end, class_name, round(chance, 6)]
        if found.error:
            yield [found.video, "", "", *[""] * len(names)]


def write_predictions(path: Path, predictions: Sequence[Prediction], over_time: bool) -> None:
    records = [prediction.record() for prediction in predictions]
    if path.suffix.lower() == ".csv":
        data = csv_bytes(_over_time(predictions) if over_time else _top_classes(predictions))
    elif path.suffix.lower() == ".json":
        data = json.dumps(records, indent=1).encode()
    else:
        data = "".join(f"{json.dumps(record)}\n" for record in records).encode()
    with drafted(path) as draft:
        draft.write_bytes(data)
