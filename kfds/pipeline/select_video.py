"""Keyframes of one video, or of frames already in memory, in this process."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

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
    ShotOptions,
    SkipOptions,
)
from kfds.pipeline.core.clip_inputs import ClipInputs
from kfds.pipeline.core.cuts import Cut, Shots, cut_for
from kfds.pipeline.recorded import recorded_selector
from kfds.pipeline.source import Found, Source, select_pieces
from kfds.pipeline.worker.keyframes import Sizing
from kfds.pipeline.worker.scan import Scan
from kfds.pipeline.worker.selecting import looking_of
from kfds.selection.selector import Selector, selector_for
from kfds.video.in_memory import FramesInMemory

if TYPE_CHECKING:
    from kfds.store.manifest import Manifest


class Shot(NamedTuple):
    start_frame: int
    num_frames: int
    start_seconds: float
    end_seconds: float
    frame_indices: list[int]  # of its keyframes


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
    shots: list[Shot] | None = None  # with `shots=True`; without those that are dropped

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
        given = options.given(DecodingOptions) | options.given(ShotOptions)
        decoding = like.header.settings.for_new_video(**given)
        source = Source(path, decoding, sizing, cut_for(decoding) if decoding.shots else Cut())
        sha256 = source.sha256(decoding.sampled_hashes)
        key = dict(zip(like.column("source_sha256"), like.column("key"), strict=True)).get(sha256)
        found = source.select(selector, key=key, part=like.header.part_of(sha256), cache=True)
    else:
        source = Source(path, options, sizing, Shots() if options.shots else Cut())
        found = source.select(selector, cache=True)

    def pictures() -> Iterator[Pixels]:
        return (converter.rgb(frame) for converter, frame in source.keyframes(found))

    return _keyframes(found, pictures)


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
    decoding = like.header.settings if like else DecodingOptions()
    looking = looking_of(selector, replace(decoding, **options.given(SkipOptions)))
    looking = looking._replace(crop=None)  # the frames are taken as they are given
    if timestamps is None:
        looking = looking._replace(fps=None)
    every_frame = Clip("", Footage("", span=Span(in_frames=True)))  # whatever their times
    scan = Scan(FramesInMemory(stack, times), looking)
    found = select_pieces(scan.pieces([every_frame]), scan, selector, ClipInputs())
    return _keyframes(found, lambda: iter(stack[[*found.times]]))


def _manifest(options: ChoiceOptions) -> "Manifest | None":
    if options.like is None:
        return None
    from kfds.store.manifest import Manifest  # otherwise `select` starts without Arrow

    return Manifest(options.like)


def _ready_selector(options: ChoiceOptions, like: "Manifest | None") -> Selector:
    if like:
        if "seed" in options.given():
            raise InputError("--like fixes the method's seed.")
        method, budget = options.given().get("method"), options.given(BudgetOptions)
        selector = recorded_selector(
            like.header.settings, like.header, method, budget, options.params
        )
    elif (selector := selector_for(options)).needs_fit:
        raise InputError(
            f"{selector.name} must be fitted on a training split: build a dataset with it, and "
            "pass that as --like."
        )
    selector.check_text()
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


def _keyframes(found: Found, pictures: Callable[[], Iterator[Pixels]]) -> Keyframes:
    last, is_cut = found.pieces[-1], found.rows[0].shot is not None
    num_frames, scores = last.piece.start_frame + len(last.piece.times), None
    for selected in (selected for selected in found.pieces if selected.frame_indices):
        if (measured := selected.candidate.scores(selected.selection.indices)) is not None:
            scores = np.full(num_frames, np.nan) if scores is None else scores
            scores[selected.piece.start_frame :][: len(measured)] = measured
    dropped = Counter(selected.note for selected in found.pieces if not selected.frame_indices)
    shots = [
        Shot(r.start_frame, r.num_frames, r.start_seconds, round(r.end_seconds, 6), r.frame_indices)
        for r in found.rows
    ]
    return Keyframes(
        frame_indices=np.array([*found.times]),
        timestamps=np.array([*found.times.values()]),
        scores=scores,
        num_frames=num_frames,
        threshold=None if is_cut else last.selection.threshold,
        note="; ".join(f"dropped {n} {why}" for why, n in dropped.items()) if is_cut else last.note,
        pictures=pictures,
        shots=shots if is_cut else None,
    )
