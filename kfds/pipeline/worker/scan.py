"""One pass over a source: cut out its clips, and choose the keyframes of each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from kfds.errors import VideoError
from kfds.pipeline.worker.cutting import Cutter, Piece
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.pipeline.worker.selected import ClipFailure, DescribedClip, SelectedClip
from kfds.selection.method import ClipFrames
from kfds.selection.selector import Selector
from kfds.sources.clip import Clip
from kfds.video.converter import FrameConverter, size_in_memory
from kfds.video.reader import Frame, Moment, Video

# Frames are held until their clip's keyframes are known. Past this, the source is decoded twice.
HOLD_BYTES = 256 << 20


class OpenClip:
    """The frames of one piece, as they go by."""

    def __init__(self, descriptors: DescriptorBuffer, hold: bool) -> None:
        self.descriptors = descriptors
        self.held: list[Frame] | None = [] if hold else None
        self.held_bytes = 0

    def hold(self, frame: Frame) -> None:
        assert self.held is not None
        self.held.append(frame)
        # Overlapping pieces share their frames, so the oldest one bounds the total.
        self.held_bytes += size_in_memory(frame)
        if self.held_bytes > HOLD_BYTES:
            self.held = None


@dataclass
class Scan:
    """Gives an outcome for every clip, or for every piece of one."""

    video: Video
    selector: Selector
    size: int | None = None
    even: bool = False
    hold: bool = True
    clip_seconds: float | None = None
    keep_damaged: bool = False
    scratch: str | None = None
    heartbeat: Callable[[], None] = lambda: None

    def select(self, clips: Sequence[Clip]) -> Iterator[SelectedClip | ClipFailure]:
        for found in self.describe(clips):
            if isinstance(found, DescribedClip):
                size = self.converter.width, self.converter.height
                selection, fps = self.selector(found.frames), self.video.nominal_fps
                found = SelectedClip(found.piece, found.frames, found.held, selection, fps, size)
            yield found

    def describe(self, clips: Sequence[Clip]) -> Iterator[DescribedClip | ClipFailure]:
        self.view = self.selector.method.view()
        self.open: dict[Piece, OpenClip] = {}
        cutter = Cutter(clips, self.clip_seconds, self.video.period)
        for moment in self.video.moments():
            self.heartbeat()
            within, complete = cutter.place(moment)
            self._add(moment, within)
            yield from map(self._close, complete)
            if cutter.done:
                return
        yield from map(self._close, cutter.finish())

    def _add(self, moment: Moment, pieces: list[Piece]) -> None:
        frame, view, thumbnail = moment.frame, self.view, None
        if frame is None:
            return
        if moment.index == 0:
            self.converter = FrameConverter(frame, self.video, self.size, self.even)
        for piece in pieces:
            if piece.damage and not self.keep_damaged:
                continue
            clip = self.open.get(piece)
            if clip is None:
                descriptors = DescriptorBuffer(self.selector.method, self.scratch)
                clip = self.open[piece] = OpenClip(descriptors, self.hold)
            if view:
                if thumbnail is None:
                    thumbnail = self.converter.thumbnail(frame, view.size, view.color, view.square)
                clip.descriptors.add(thumbnail)
            if clip.held is not None:
                clip.hold(self.converter.compact(frame))

    def _close(self, piece: Piece) -> DescribedClip | ClipFailure:
        clip = self.open.pop(piece, None)
        if clip is None or (piece.damage and not self.keep_damaged):
            return ClipFailure(piece, self._why_lost(piece))
        descriptors = clip.descriptors

        def heartbeat() -> None:
            self.heartbeat()
            descriptors.release_pages()

        times, seed = np.array(piece.times), self.selector.seed_for(piece.key)
        frames = ClipFrames(descriptors.finish(), times, seed, heartbeat, self.selector.fitted)
        return DescribedClip(piece, frames, clip.held)

    def _why_lost(self, piece: Piece) -> str:
        if piece.problem:
            return piece.problem
        advice = "; --keep-damaged builds what decodes" if piece.times else ""
        cut = self.clip_seconds is not None and piece.end < math.inf
        where = f"from {piece.start:g} to {piece.end:g} s: " if cut else ""
        return f"{where}{piece.damage}{advice}"


def decode_again(
    open_video: Callable[[], AbstractContextManager[Video]],
    wanted: Sequence[Sequence[int]],
    size: int | None,
    even: bool = False,
    heartbeat: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, FrameConverter, Frame]]:
    """Yield (number of a list, converter, frame) for the frames in each list, never seeking."""
    owners = defaultdict(list)
    for number, indices in enumerate(wanted):
        for index in indices:
            owners[index].append(number)
    if not owners:
        return
    with open_video() as video:
        for moment in video.moments():
            heartbeat()
            index, frame = moment.index, moment.frame
            if frame is None:
                continue
            if index == 0:
                converter = FrameConverter(frame, video, size, even)
            for number in owners.pop(index, ()):
                yield number, converter, converter.compact(frame)
            if not owners:
                return
    raise VideoError(f"frame {min(owners)} does not decode")
