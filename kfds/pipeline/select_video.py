"""Keyframes of one video, or of frames already in memory, in this process."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.errors import InputError
from kfds.options.base import takes
from kfds.options.building import (
    BudgetOptions,
    ChoiceOptions,
    DecodingOptions,
    SelectFramesOptions,
    SelectOptions,
)
from kfds.pipeline.recorded import recorded_selector
from kfds.pipeline.source import Source
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.selection.fps import Fps
from kfds.selection.method import ClipFrames, Selection
from kfds.selection.selector import Selector, selector_for
from kfds.video.converter import FrameConverter
from kfds.video.reader import Frame

if TYPE_CHECKING:
    from kfds.store.manifest import Manifest


@dataclass
class Keyframes:
    frame_indices: Array  # [K], from 0
    timestamps: Array  # [K], seconds on a player's clock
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


@takes(SelectOptions)
def select(options: SelectOptions) -> Keyframes:
    """Choose the keyframes of one video, as a build would (random draws aside)."""
    like, size = _manifest(options), options.size if isinstance(options.size, int) else None
    selector, path = _ready_selector(options, like), os.fspath(options.video)
    if like:
        source = Source(path, replace(like.header.settings, **options.given(DecodingOptions)), size)
        sha256 = source.sha256()
        key = dict(zip(like.column("source_sha256"), like.column("key"), strict=True)).get(sha256)
        found = source.select(selector, key=key, part=like.header.part_of(sha256))
    else:
        found = (source := Source(path, options, size)).select(selector)
    clip, piece = found.clip, found.clip.piece

    def pictures() -> Iterator[Pixels]:
        return (converter.rgb(frame) for converter, frame in source.keyframes(found))

    scores = _scores(
        selector, clip.frames, piece.looked_at, clip.selection.indices, len(piece.times)
    )
    return _keyframes(
        np.array(piece.times), replace(clip.selection, note=clip.note), scores, pictures
    )


@takes(SelectFramesOptions)
def select_frames(options: SelectFramesOptions) -> Keyframes:
    """Choose keyframes among frames that are in memory."""
    like, timestamps = _manifest(options), options.timestamps
    selector = _ready_selector(options, like)
    stack = _checked_images(options.images)
    if timestamps is None and selector.budget.kind == "fps":
        raise InputError("The fps method needs timestamps.")
    times = (
        np.arange(len(stack), dtype=float) if timestamps is None else np.array(timestamps, float)
    )
    if times.shape != (len(stack),) or not np.all(np.diff(times) > 0):
        raise InputError(f"timestamps must be {len(stack)} strictly increasing numbers.")
    places = list(range(len(stack)))
    scan_fps = (like.header.settings.scan_fps if like else None) or selector.method.scan_fps
    if scan_fps and timestamps is not None:
        places = Fps().choose_freely(ClipFrames(stack, times), scan_fps).indices
    descriptors, view = DescriptorBuffer(selector.method, None), selector.method.view()
    if view:
        format = "rgb24" if stack.ndim == 4 else "gray"
        converter = FrameConverter(Frame.from_ndarray(np.ascontiguousarray(stack[0]), format))
        for place in places:
            frame = Frame.from_ndarray(np.ascontiguousarray(stack[place]), format)
            descriptors.add(converter.thumbnail(frame, view.size, view.color, view.square))
    frames = ClipFrames(
        descriptors.finish(), times[places], selector.seed_for(""), fitted=selector.fitted_for(0)
    )
    selection = selector.among(frames, places, len(stack))
    scores = _scores(selector, frames, places, selection.indices, len(stack))
    return _keyframes(times, selection, scores, lambda: iter(stack[selection.indices]))


def _manifest(options: ChoiceOptions) -> "Manifest | None":
    if options.like is None:
        return None
    from kfds.store.manifest import Manifest  # otherwise `select` starts without Arrow

    return Manifest(options.like)


def _ready_selector(options: ChoiceOptions, like: "Manifest | None") -> Selector:
    if like:
        if options.params or "seed" in options.given():
            raise InputError("--like fixes the method's parameters and its seed.")
        method, budget = options.given().get("method"), options.given(BudgetOptions)
        selector = recorded_selector(like.header.settings, like.header, method, budget)
    elif (selector := selector_for(options)).needs_fit:
        raise InputError(
            f"{selector.name} must be fitted on a training split: build a dataset with it, and "
            "pass that as --like."
        )
    selector.method.setup_on(options.device)
    return selector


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


def _scores(
    selector: Selector, frames: ClipFrames, places: list[int], chosen: list[int], num_frames: int
) -> Array | None:
    """For all of a clip's frames, of which the method saw those at `places`."""
    seen = selector.method.scores(frames, np.flatnonzero(np.isin(places, chosen)).tolist())
    if seen is None:
        return None
    scores = np.full(num_frames, np.nan)
    scores[places] = seen
    return scores


def _keyframes(
    times: Array,
    selection: Selection,
    scores: Array | None,
    pictures: Callable[[], Iterator[Pixels]],
) -> Keyframes:
    return Keyframes(
        frame_indices=np.array(selection.indices),
        timestamps=times[selection.indices],
        scores=scores,
        num_frames=len(times),
        threshold=selection.threshold,
        note=selection.note,
        pictures=pictures,
    )
