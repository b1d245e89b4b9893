"""One pass over a source: cut out its clips, and choose the keyframes of each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kfds.clips.clip import WHOLE, Clip
from kfds.common.arrays import Array
from kfds.errors import VideoError
from kfds.options.building import DecodingOptions
from kfds.pipeline.worker.cutting import SLACK_SECONDS, Cutter, Piece
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.pipeline.worker.selected import ClipFailure, DescribedClip, SelectedClip
from kfds.selection.method import ClipFrames
from kfds.selection.selector import Selector
from kfds.video.converter import FrameConverter
from kfds.video.planes import is_small, size_in_memory
from kfds.video.reader import Frame, Moment, Video
from kfds.video.runs import Inexact

# Frames are held until their clip's keyframes are known. Past this, those are decoded again.
HOLD_BYTES = 256 << 20


class OpenClip:
    """The frames of one piece, as they go by."""

    def __init__(self, descriptors: DescriptorBuffer, hold: bool) -> None:
        self.descriptors = descriptors
        self.held: dict[int, Frame] = {}
        self.room = HOLD_BYTES if hold else 0

    def hold(self, place: int, frame: Frame) -> None:
        self.held[place] = frame
        # Overlapping pieces share their frames, so the oldest one bounds the total.
        self.room -= size_in_memory(frame)
        if self.room <= 0:
            self.held.clear()


@dataclass
class Scan:
    """`describe` gives an outcome for every clip, or for every piece of one."""

    video: Video
    selector: Selector
    decoding: DecodingOptions
    size: int | None = None
    even: bool = False
    hold: bool = True
    clip_seconds: float | None = None
    scratch: str | None = None
    heartbeat: Callable[[], None] = lambda: None
    known: Iterator[Array] | None = None  # each piece's descriptors, from an earlier scan
    converter: FrameConverter | None = None  # set by the first frame that is decoded

    def describe(self, clips: Sequence[Clip]) -> Iterator[DescribedClip | ClipFailure]:
        self._check_times(clips)
        self.view = None if self.known else self.selector.method.view()
        self.salvage = self.decoding.keep_damaged or clips[0].known_damaged
        self.open: dict[Piece, OpenClip] = {}
        cutter = self._cutter(clips)
        small = (not self.hold or is_small(self.size)) and (
            not self.view or is_small(self.view.size)
        )
        for moment in self.video.moments(self._looked_at(clips), small):
            within, complete = cutter.place(moment)
            if not moment.lost:
                self._add(moment, within)
            if complete:
                yield from map(self._close, complete)
                if cutter.done:
                    return
        yield from map(self._close, cutter.finish())

    def _check_times(self, clips: Sequence[Clip]) -> None:
        ranges = any(clip.span != WHOLE and not clip.span.in_frames for clip in clips)
        timed = self.clip_seconds or self.decoding.scan_fps or self.selector.budget.kind == "fps"
        if (ranges or timed) and not self.video.has_times:
            raise VideoError(
                "it states no frame rate, so seconds mean nothing without --source-fps"
            )

    def _cutter(self, clips: Sequence[Clip]) -> Cutter:
        scan_fps = self.decoding.scan_fps or self.selector.method.scan_fps
        return Cutter(clips, self.clip_seconds, scan_fps, self.video)

    def _looked_at(self, clips: Sequence[Clip]) -> set[int] | None:
        """The frames that the method will see, if that is known before decoding."""
        if self.video.timeline is None:
            return None
        cutter, wanted = self._cutter(clips), set()
        for moment in self.video.timeline if self.view else ():
            if any(piece.looks_at_last for piece in cutter.place(moment)[0]):
                wanted.add(moment.index)
            if cutter.done:
                break
        return wanted

    def _add(self, moment: Moment, pieces: list[Piece]) -> None:
        frame, view, thumbnail = moment.frame, self.view, None
        if frame is not None:
            self.heartbeat()
            self.converter = self.converter or FrameConverter(
                self.video.first_frame(frame), self.video, self.size, self.even
            )
        for piece in pieces:
            if piece.damage and not self.salvage:
                continue
            clip = self.open.get(piece)
            if clip is None:
                descriptors = DescriptorBuffer(self.selector.method, self.scratch)
                clip = self.open[piece] = OpenClip(descriptors, self.hold)
            if frame is None or self.converter is None:
                continue
            if view and piece.looks_at_last:
                if thumbnail is None:
                    thumbnail = self.converter.thumbnail(frame, view.size, view.color, view.square)
                clip.descriptors.add(thumbnail)
            if clip.room > 0:
                clip.hold(len(piece.times) - 1, self.converter.compact(frame))

    def _close(self, piece: Piece) -> DescribedClip | ClipFailure:
        clip = self.open.pop(piece, None)
        if clip is None or (piece.damage and not self.salvage):
            return ClipFailure(piece, self._why_lost(piece))
        if (most := piece.clip.max_seconds) and self._lasts_over(most, piece):
            return ClipFailure(
                piece, f"it lasts over {most:g} s, so it is not trimmed as it must be"
            )
        descriptors = clip.descriptors

        def heartbeat() -> None:
            self.heartbeat()
            descriptors.release_pages()

        times, seed = np.array(piece.times)[piece.looked_at], self.selector.seed_for(piece.key)
        described = next(self.known) if self.known else descriptors.finish()
        fitted = self.selector.fitted_for(piece.clip.part)
        frames = ClipFrames(described, times, seed, heartbeat, fitted)
        return DescribedClip(piece, frames, clip.held)

    def _lasts_over(self, seconds: float, piece: Piece) -> bool:
        timeline = self.video.timeline
        return (timeline[-1].start if timeline else piece.times[-1]) > seconds

    def select(self, found: DescribedClip) -> SelectedClip:
        piece, converter = found.piece, self.converter
        selection = self.selector.among(found.frames, piece.looked_at, len(piece.times))
        decoded = self.video.timeline is None or (
            self.view is not None and set(piece.looked_at).issuperset(selection.indices)
        )
        size = (converter.width, converter.height) if decoded and converter else (0, 0)
        return SelectedClip(
            piece,
            found.frames,
            found.held,
            selection,
            self.video.nominal_fps,
            self.video.has_times,
            size,
        )

    def _why_lost(self, piece: Piece) -> str:
        if piece.problem:
            return piece.problem
        advice = "; --keep-damaged builds what decodes" if piece.times else ""
        cut = self.clip_seconds is not None and piece.end < math.inf
        where = f"from {piece.start:g} to {piece.end:g} s: " if cut else ""
        return f"{where}{piece.damage}{advice}"


def frames_at(
    video: Video,
    wanted: Sequence[Sequence[int]],
    size: int | None,
    even: bool = False,
    heartbeat: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, FrameConverter, Frame]]:
    """Yield (number of a list, converter, frame) for the frames in each list."""
    owners, converter = defaultdict(list), None
    for number, indices in enumerate(wanted):
        for index in indices:
            owners[index].append(number)
    for moment in video.moments(set(owners), is_small(size)):
        if (frame := moment.frame) is not None:
            heartbeat()
            converter = converter or FrameConverter(video.first_frame(frame), video, size, even)
            for number in owners.pop(moment.index, ()):
                yield number, converter, converter.compact(frame)
            if not owners:
                return
    raise VideoError(f"frame {min(owners)} does not decode")


def check_numbering(video: Video, indices: Sequence[int], times: Sequence[float]) -> None:
    """Frames numbered in order, past damage that an index cannot see, have other times."""
    if (timeline := video.timeline) is not None:
        for index, time in zip(indices, times, strict=True):
            moment = timeline[min(index, len(timeline) - 1)]
            if not moment.start - SLACK_SECONDS <= time <= moment.reach + SLACK_SECONDS:
                raise Inexact
