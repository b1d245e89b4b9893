"""Keyframes of one video, or of frames already in memory, in this process."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kfds import extras, locations
from kfds.arrays import Array, Pixels
from kfds.errors import InputError, VideoError
from kfds.options.base import takes
from kfds.options.building import DecodingOptions, SelectFramesOptions, SelectOptions
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.pipeline.worker.scan import Scan, decode_again
from kfds.pipeline.worker.selected import ClipFailure, SelectedClip
from kfds.selection.method import ClipFrames, Selection
from kfds.selection.selector import Selector, selector_for
from kfds.sources.clip import WHOLE, Clip, Span, make_key
from kfds.video.converter import FrameConverter
from kfds.video.opening import open_video
from kfds.video.reader import CodecError, Frame, Video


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


@takes(SelectOptions)
def select(options: SelectOptions) -> Keyframes:
    """Choose the keyframes of one video, as a build would (random draws aside)."""
    selector, source = _ready_selector(options), Source(os.fspath(options.video), options)
    found = source.select(selector)
    indices, size = found.frame_indices, options.size if isinstance(options.size, int) else None

    def pictures() -> Iterator[Pixels]:
        return (converter.rgb(frame) for converter, frame in source.frames(indices, size))

    return _keyframes(selector, found.frames, found.selection, found.note, pictures)


@takes(SelectFramesOptions)
def select_frames(options: SelectFramesOptions) -> Keyframes:
    """Choose keyframes among frames that are in memory."""
    selector, timestamps = _ready_selector(options), options.timestamps
    stack = _checked_images(options.images)
    if timestamps is None and selector.budget.kind == "fps":
        raise InputError("The fps method needs timestamps.")
    times = (
        np.arange(len(stack), dtype=float) if timestamps is None else np.array(timestamps, float)
    )
    if times.shape != (len(stack),) or not np.all(np.diff(times) > 0):
        raise InputError(f"timestamps must be {len(stack)} strictly increasing numbers.")
    descriptors, view = DescriptorBuffer(selector.method, None), selector.method.view()
    if view:
        format = "rgb24" if stack.ndim == 4 else "gray"
        converter = FrameConverter(Frame.from_ndarray(np.ascontiguousarray(stack[0]), format))
        for image in stack:
            frame = Frame.from_ndarray(np.ascontiguousarray(image), format)
            descriptors.add(converter.thumbnail(frame, view.size, view.color, view.square))
    frames = ClipFrames(descriptors.finish(), times, selector.seed_for(""))
    selection = selector(frames)
    return _keyframes(
        selector, frames, selection, selection.note, lambda: iter(stack[selection.indices])
    )


@dataclass(frozen=True)
class Source:
    """One video file, whose faults are reported with its name."""

    path: str
    decoding: DecodingOptions

    def select(
        self, selector: Selector, span: Span = WHOLE, key: str | None = None
    ) -> SelectedClip:
        key = key or make_key(os.path.basename(self.path))
        clip = Clip(name=self.path, key=key, group="", span=span)
        with self._named_errors(), self._open() as video:
            scan = Scan(video, selector, hold=False, keep_damaged=self.decoding.keep_damaged)
            (found,) = scan.select([clip])
            if isinstance(found, ClipFailure):
                raise VideoError(found.reason)
        return found

    def frames(
        self, indices: Sequence[int], size: int | None, even: bool = False
    ) -> Iterator[tuple[FrameConverter, Frame]]:
        with self._named_errors():
            for _, converter, frame in decode_again(self._open, [indices], size, even):
                yield converter, frame

    def sha256(self) -> str:
        try:
            return locations.sha256(locations.resolve(self.path))
        except OSError as error:
            raise VideoError(f"{self.path}: {error.strerror or 'not found'}.") from error

    def _open(self) -> Video:
        extras.require(self.decoding.decoder)
        path = locations.resolve(self.path)
        if locations.is_remote(path):
            import fsspec

            path = fsspec.open_local(f"simplecache::{path}")
        return open_video(path, self.decoding.decoder)

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (VideoError, CodecError, FileNotFoundError) as error:
            raise VideoError(f"{self.path}: {error}.") from error


def _ready_selector(options: SelectOptions | SelectFramesOptions) -> Selector:
    selector = selector_for(options)
    if selector.needs_fit:
        raise InputError(f"{selector.name} must be fitted on a training split: use kfds build.")
    selector.method.setup()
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
    selector: Selector,
    frames: ClipFrames,
    selection: Selection,
    note: str,
    pictures: Callable[[], Iterator[Pixels]],
) -> Keyframes:
    return Keyframes(
        frame_indices=np.array(selection.indices),
        timestamps=frames.timestamps[selection.indices],
        scores=selector.method.scores(frames, selection.indices),
        num_frames=len(frames),
        threshold=selection.threshold,
        note=note,
        pictures=pictures,
    )
