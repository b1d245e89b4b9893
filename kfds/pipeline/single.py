"""Keyframes of one video, or of frames already in memory, in this process."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kfds import locations
from kfds.arrays import Array, Pixels
from kfds.errors import InputError, VideoError, check_choice
from kfds.pipeline.options import check_decoder, check_size
from kfds.pipeline.rows import RowBuffer
from kfds.pipeline.scan import Cut, Lost, Scan, decode_again
from kfds.selection.method import Footage, Selection
from kfds.selection.registry import MethodSpec, Selector, make_selector
from kfds.sources.clip import WHOLE, Clip, Span, make_key
from kfds.video.pictures import Painter
from kfds.video.reader import CodecError, Frame, Video, open_video

ONE_VIDEO_BUDGETS = ("ratio", "frames", "threshold", "fps", "min_frames", "max_frames")


@dataclass
class Keyframes:
    frame_indices: Array  # [K], from 0
    timestamps: Array  # [K], seconds from the first frame
    scores: Array | None  # [N], the method's measure of every frame; NaN where undefined
    num_frames: int
    threshold: float | None
    note: str
    # Yields the keyframes one by one, as uint8 [H, W, 3] RGB.
    pictures: Callable[[], Iterator[Pixels]] = field(repr=False)

    @cached_property
    def frames(self) -> Pixels:
        """uint8 [K, H, W, 3] RGB, made when first asked for."""
        return np.stack(list(self.pictures()))


def select(
    video: locations.Place,
    *,
    method: MethodSpec = "norm_rows",
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    size: int | None = None,
    decoder: str = "pyav",
    keep_damaged: bool = False,
    **budget: Any,
) -> Keyframes:
    """Choose the keyframes of a video file, as `kfds.build` would (random draws aside).

    `budget` is one of ratio, frames, threshold and fps, with min_frames and max_frames.
    `size` caps the shorter side of the result's frames.
    """
    if size is not None:
        check_size(size)
    selector = _selector(method, params, seed, budget)
    source = Source(os.fspath(video), decoder, keep_damaged=keep_damaged)
    cut = source.cut(selector)
    indices = cut.frame_indices

    def pictures() -> Iterator[Pixels]:
        return (painter.rgb(frame) for painter, frame in source.frames(indices, size))

    return _keyframes(selector, cut.footage, cut.selection, cut.note, pictures)


def select_frames(
    images: Array | Sequence[Array],
    /,
    *,
    method: MethodSpec = "norm_rows",
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    timestamps: Array | Sequence[float] | None = None,
    **budget: Any,
) -> Keyframes:
    """Choose keyframes among uint8 frames: [N, H, W, 3] RGB, or [N, H, W] grey.

    `timestamps` are [N] increasing seconds. Only the fps method needs them.
    """
    selector = _selector(method, params, seed, budget)
    stack = _checked_images(images)
    if timestamps is None and selector.budget.kind == "fps":
        raise InputError("The fps method needs timestamps.")
    times = (
        np.arange(len(stack), dtype=float) if timestamps is None else np.array(timestamps, float)
    )
    if times.shape != (len(stack),) or not np.all(np.diff(times) > 0):
        raise InputError(f"timestamps must be {len(stack)} strictly increasing numbers.")
    rows, view, describe = RowBuffer(None), selector.method.view(), selector.method.describer()
    if view:
        format = "rgb24" if stack.ndim == 4 else "gray"
        painter = Painter(Frame.from_ndarray(np.ascontiguousarray(stack[0]), format))
        for image in stack:
            frame = Frame.from_ndarray(np.ascontiguousarray(image), format)
            rows.append(describe(painter.thumbnail(frame, view.size, view.color, view.square)))
    footage = Footage(rows.finish(), times, selector.seed_for(""))
    selection = selector(footage)
    return _keyframes(
        selector, footage, selection, selection.note, lambda: iter(stack[selection.indices])
    )


@dataclass(frozen=True)
class Source:
    """One video file, whose faults are reported with its name."""

    path: str
    decoder: str = "pyav"
    keep_damaged: bool = False

    def cut(self, selector: Selector, span: Span = WHOLE, key: str | None = None) -> Cut:
        key = key or make_key(os.path.basename(self.path))
        clip = Clip(name=self.path, key=key, group="", span=span)
        with self._named_errors(), self._open() as video:
            scan = Scan(selector, hold=False, keep_damaged=self.keep_damaged)
            (cut,) = scan.run(video, [clip])
            if isinstance(cut, Lost):
                raise VideoError(cut.reason)
        return cut

    def frames(
        self, indices: Sequence[int], size: int | None, even: bool = False
    ) -> Iterator[tuple[Painter, Frame]]:
        with self._named_errors():
            for _, painter, frame in decode_again(self._open, [indices], size, even):
                yield painter, frame

    def sha256(self) -> str:
        try:
            return locations.sha256(locations.resolve(self.path))
        except OSError as error:
            raise VideoError(f"{self.path}: {error.strerror or 'not found'}.") from error

    def _open(self) -> Video:
        check_decoder(self.decoder)
        path = locations.resolve(self.path)
        if locations.is_remote(path):
            import fsspec

            path = fsspec.open_local(f"simplecache::{path}")
        return open_video(path, self.decoder)

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (VideoError, CodecError, FileNotFoundError) as error:
            raise VideoError(f"{self.path}: {error}.") from error


def _selector(
    method: MethodSpec, params: Mapping[str, Any] | None, seed: int, budget: dict[str, Any]
) -> Selector:
    for name in budget:
        check_choice("A budget for one video", name, ONE_VIDEO_BUDGETS)
    return make_selector(method, params, seed, **budget)


def _checked_images(images: Array | Sequence[Array]) -> Pixels:
    allowed = "Frames must be uint8, shaped [N, H, W, 3] or [N, H, W]"
    try:
        stack = np.asarray(images)
    except ValueError as error:
        raise InputError(f"{allowed}, all of one size.") from error
    if (
        stack.dtype != np.uint8
        or stack.ndim < 3
        or stack.shape[3:] not in ((), (3,))
        or not stack.size
    ):
        raise InputError(f"{allowed}, not {stack.dtype} {list(stack.shape)}.")
    return stack


def _keyframes(
    selector: Selector,
    footage: Footage,
    selection: Selection,
    note: str,
    pictures: Callable[[], Iterator[Pixels]],
) -> Keyframes:
    return Keyframes(
        frame_indices=np.array(selection.indices),
        timestamps=footage.timestamps[selection.indices],
        scores=selector.method.scores(footage, selection.indices),
        num_frames=len(footage),
        threshold=selection.threshold,
        note=note,
        pictures=pictures,
    )
