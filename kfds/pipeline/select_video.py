"""Keyframes of one video, or of frames already in memory, in this process."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kfds.clips.clip import Clip, Footage, Span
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
from kfds.pipeline.core.clip_inputs import ClipInputs
from kfds.pipeline.recorded import recorded_selector
from kfds.pipeline.source import Source, select_piece
from kfds.pipeline.worker.scan import Scan, Sizing
from kfds.pipeline.worker.selecting import Selected, looking_of
from kfds.selection.selector import Selector, selector_for
from kfds.video.in_memory import FramesInMemory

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
    like, path = _manifest(options), os.fspath(options.video)
    selector = _ready_selector(options, like)
    sizing = Sizing(options.size if isinstance(options.size, int) else None)
    if like:
        decoding = replace(like.header.settings, **options.given(DecodingOptions))
        source = Source(path, decoding, sizing)
        sha256 = source.sha256(decoding.sampled_hashes)
        key = dict(zip(like.column("source_sha256"), like.column("key"), strict=True)).get(sha256)
        found = source.select(selector, key=key, part=like.header.part_of(sha256))
    else:
        source = Source(path, options, sizing)
        found = source.select(selector)

    def pictures() -> Iterator[Pixels]:
        return (converter.rgb(frame) for converter, frame in source.keyframes(found))

    return _keyframes(selector, found.selected, pictures)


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
    looking = looking_of(selector, like.header.settings if like else DecodingOptions())
    if timestamps is None:
        looking = looking._replace(fps=None)
    every_frame = Clip("", Footage("", span=Span(in_frames=True)))  # whatever their times
    scan = Scan(FramesInMemory(stack, times), looking)
    selected = select_piece(scan, every_frame, selector, ClipInputs())
    return _keyframes(selector, selected, lambda: iter(stack[selected.selection.indices]))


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


def _keyframes(
    selector: Selector, selected: Selected, pictures: Callable[[], Iterator[Pixels]]
) -> Keyframes:
    times, looked_at = np.array(selected.piece.times), selected.piece.looked_at
    indices, scores = selected.selection.indices, None
    among_seen = np.flatnonzero(np.isin(looked_at, indices)).tolist()
    if (measured := selector.method.scores(selected.frames, among_seen)) is not None:
        scores = np.full(len(times), np.nan)
        scores[looked_at] = measured
    return Keyframes(
        frame_indices=np.array(indices),
        timestamps=times[indices],
        scores=scores,
        num_frames=len(times),
        threshold=selected.selection.threshold,
        note=selected.note,
        pictures=pictures,
    )
