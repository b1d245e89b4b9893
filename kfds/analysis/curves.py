"""What a method saw in a clip, measured again from its source."""

from typing import NamedTuple

import numpy as np

from kfds.clips.clip import Span
from kfds.common.arrays import Array, centres
from kfds.errors import InputError
from kfds.options.building import Settings
from kfds.pipeline.source import Source
from kfds.pipeline.worker.selecting import Candidate
from kfds.selection.distances import Euclidean
from kfds.selection.method import ThumbnailMethod
from kfds.selection.registry import METHODS, method_class
from kfds.selection.selector import Selector, make_selector
from kfds.selection.threshold import ThresholdMethod
from kfds.store.row import Row

MATRIX_FRAMES = 120


class Curves(NamedTuple):
    name: str
    timestamps: Array  # [N]
    scores: Array  # [N]
    distances: Array  # [M, M], between evenly spaced frames


def trace(video: Source, row: Row, settings: Settings) -> Curves:
    """Frame-to-frame change stands in for methods that do not score every frame, and for a user's
    function, which a manifest may name but never makes kfds import."""

    def seen_by(selector: Selector) -> Candidate:
        span = Span(row.start_frame, row.start_frame + row.num_frames, in_frames=True)
        candidate = video.select(selector, span).pieces[0].candidate
        if len(candidate.piece.times) != row.num_frames:
            raise InputError(f"{video.path} does not decode to the manifest's frames.")
        return candidate

    selector = make_selector("motion", frames=1)
    built_in = method_class(settings.method) if settings.method in METHODS else None
    if built_in and built_in.score_name and not built_in.scan_fps:
        selector = make_selector(settings.method, settings.params, frames=1)
    method, candidate = selector.method, seen_by(selector)
    scores = candidate.scores([index - row.start_frame for index in row.frame_indices])
    assert scores is not None
    if not isinstance(method, ThumbnailMethod):
        candidate = seen_by(make_selector("motion", frames=1))
    clip = candidate.frames
    measure = method if isinstance(method, ThresholdMethod) else Euclidean()
    frames = clip.descriptors[centres(len(clip), min(len(clip), MATRIX_FRAMES))]
    distances = np.stack([measure.distance(frames, frame) for frame in frames])
    return Curves(method.score_name, clip.timestamps, scores, distances)
