"""The samples that both loaders give."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from kfds.common.arrays import Array, Pixels, centres, parts
from kfds.errors import InputError, check_choice, check_whole
from kfds.loading.batches import stacked
from kfds.loading.notebook import filmstrip
from kfds.loading.stored import Stored
from kfds.loading.transforms import Transform, transformed
from kfds.store.formats.base import fitted
from kfds.store.row import LabelledTime, Row


class LoadedSample(dict[str, Any]):
    """A plain dict, which a notebook shows as a filmstrip."""

    def _repr_html_(self) -> str | None:
        return filmstrip(self)


@dataclass(frozen=True)
class Sampler:
    """Which of a clip's keyframes make a sample, and in what shape."""

    frames: int | None
    size: int | None
    sampling: str
    transform: Transform | None
    stride: int | None = None
    views: int | None = None
    crops: int | None = None

    def __post_init__(self) -> None:
        for name in ("frames", "size", "stride", "views", "crops"):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name))
        check_choice("sampling", self.sampling, ("center", "random"))
        for name, needed in (("stride", "frames"), ("views", "frames"), ("crops", "size")):
            if getattr(self, name) and not getattr(self, needed):
                raise InputError(f"{name}= needs {needed}= as well.")
        if (self.views or self.crops) and self.sampling == "random":
            raise InputError("views= and crops= are for testing, and take no random sampling.")

    def positions(self, row: Row, rng: random.Random | None = None) -> Sequence[int]:
        """The keyframes that a row's sample needs, in order, for all of its views together."""
        count = len(row.frame_indices)
        if self.frames is None:
            return range(count)
        if self.sampling == "center":
            return sorted(position for view in self._views(count) for position in view)
        # The `random` module, because torch's DataLoader seeds it anew in each worker and epoch.
        choice = (rng or random).choice
        if starts := self._starts(count):
            return self._run(choice(starts))
        return [choice(part) for part in parts(count, self.frames)]

    def _starts(self, count: int) -> range:
        """Where a run may begin; nowhere if the clip is too short for one."""
        return range(count - self._run(0)[-1] if self.stride else 0)

    def _run(self, start: int) -> range:
        assert self.frames and self.stride
        return range(start, start + self.frames * self.stride, self.stride)

    def _views(self, count: int) -> list[Sequence[int]]:
        if self.frames is None:
            return [range(count)]
        views = self.views or 1
        if starts := self._starts(count):
            return [self._run(starts[place]) for place in _spread(len(starts), views)]
        places = centres(count, self.frames * views)
        return [places[view::views] for view in range(views)]

    def sample(self, stored: Stored, class_count: int) -> LoadedSample:
        row = stored.row
        positions = np.array(stored.positions)
        if self.views or self.crops:
            views = np.array(self._views(len(row.frame_indices)))
            places = np.searchsorted(positions, views)
            cropped = self._cropped(stored)
            clips = [self._transformed(crop[view]) for view in places for crop in cropped]
            positions = views.repeat(len(cropped), axis=0)
            frames = stacked(clips, [views.shape[1]] * len(clips))
        else:
            frames = self._transformed(stored.decode(self.size))
        labels, segments, frame_labels = row.all_labels()
        if row.labels is None and not labels:  # as many as other clips have, for torch's collation
            segments = [LabelledTime(row.start_seconds, row.end_seconds, -1)]
        has_label = np.zeros((len(frame_labels), class_count), bool)
        for position in set(stored.positions):
            has_label[position, frame_labels[position]] = True
        return LoadedSample(
            frames=frames,
            label=row.label,
            class_name=row.class_name,
            key=row.key,
            source=row.source,
            group=row.group,
            frame_indices=np.array(row.frame_indices)[positions],
            timestamps=np.array(row.timestamps)[positions],
            metadata=row.parsed_metadata(),
            labels=np.array(labels or [-1]),
            segments=msgspec.to_builtins(segments),
            frame_labels=has_label[positions],
            video_metadata=_video_metadata(row, positions),
        )

    def _cropped(self, stored: Stored) -> list[Pixels]:
        """Squares from one end of the longer side to the other."""
        if not self.size or (self.crops or 1) == 1:
            return [stored.decode(self.size)]
        frames = stored.decode()
        squares = []
        side = min(frames.shape[1:3])
        longer = 1 + int(np.argmax(frames.shape[1:3]))
        for start in _spread(frames.shape[longer] - side + 1, self.crops or 1):
            square = frames.take(range(start, start + side), longer)
            squares.append(np.stack([fitted(frame, self.size) for frame in square]))
        return squares

    def _transformed(self, frames: Pixels) -> Any:
        return frames if self.transform is None else transformed(self.transform, frames)


def _video_metadata(row: Row, positions: Array) -> dict[str, Any]:
    """For transformers' video processors, which take a frame's time to be its index over fps."""
    indices, times, fps = np.array(row.frame_indices), np.array(row.timestamps), row.fps
    if abs(indices / fps - times).max() > 0.001:  # as in variable-rate video: count milliseconds
        indices, fps = (1000 * times).round().astype(int), 1000.0
    return {
        "total_num_frames": round(row.end_seconds * fps),
        "fps": fps,
        "duration": row.end_seconds,
        "frames_indices": indices[positions].tolist(),
    }


def _spread(length: int, count: int) -> list[int]:
    """From the first place to the last; the middle one, if there is but one."""
    if count == 1:
        return [(length - 1) // 2]
    return [number * (length - 1) // (count - 1) for number in range(count)]
