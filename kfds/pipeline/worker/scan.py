"""The first step of selection: one pass over a source, which cuts out and describes its pieces."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kfds.clips.clip import WHOLE, Clip
from kfds.common.arrays import Array
from kfds.errors import VideoError
from kfds.pipeline.core.cuts import Cut
from kfds.pipeline.worker.cutting import SLACK_SECONDS, Cutter, Piece
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.selection.method import Describer, View
from kfds.video.converter import FrameConverter
from kfds.video.planes import is_small, size_in_memory
from kfds.video.reader import Frame, Moment, Video
from kfds.video.runs import Inexact

# Frames are held until their clip's keyframes are known. Past this, those are decoded again.
HOLD_BYTES = 256 << 20


class Sizing(NamedTuple):
    """Of keyframes."""

    max_side: int | None = None  # a cap on the shorter side
    even: bool = False

    def converter(self, video: Video, earliest: Frame) -> FrameConverter:
        return FrameConverter(video.first_frame(earliest), video, self.max_side, self.even)


class Looking(NamedTuple):
    """Which frames a scan looks at, and what it makes of them."""

    view: View | None  # None if their times are enough
    describer: Callable[[], Describer]  # is called for each piece
    batch_size: int
    fps: float | None = None  # None for every frame
    needs_times: bool = False


class Scanned(NamedTuple):
    piece: Piece
    descriptors: Array
    held: dict[int, Frame]  # decoded frames by their place in it; none if they were too many
    release_pages: Callable[[], None]  # of descriptors that are mapped from disk


class Lost(NamedTuple):
    piece: Piece
    reason: str


class OpenPiece:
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
    video: Video
    looking: Looking
    cut: Cut = field(default_factory=Cut)
    sizing: Sizing = field(default_factory=Sizing)
    hold: bool = False  # keep the frames, for a caller that will want the keyframes
    keep_damaged: bool = False
    scratch: str | None = None
    heartbeat: Callable[[], None] = lambda: None
    converter: FrameConverter | None = None  # set by the first frame that is decoded

    def pieces(self, clips: Sequence[Clip]) -> Iterator[Scanned | Lost]:
        """Every piece of every clip, as soon as it is complete."""
        self._check_times(clips)
        self.salvage = self.keep_damaged or clips[0].handling.known_damaged
        self.open: dict[Piece, OpenPiece] = {}
        cutter, view = self._cutter(clips), self.looking.view
        holds_large = self.hold and not is_small(self.sizing.max_side)
        small = not holds_large and (view is None or is_small(view.size))
        for moment in self.video.moments(self._looked_at(clips), small):
            within, complete = cutter.place(moment)
            if not moment.lost:
                self._add(moment, within)
            if complete:
                yield from map(self._close, complete)
                if cutter.done:
                    return
        yield from map(self._close, cutter.finish())

    def size_of(self, piece: Piece, indices: list[int]) -> tuple[int, int]:
        """Width and height as stored, if these frames were seen to decode; else (0, 0)."""
        looked_at = self.looking.view is not None and set(piece.looked_at).issuperset(indices)
        if self.converter and (looked_at or self.video.timeline is None):
            return self.converter.width, self.converter.height
        return 0, 0

    def _check_times(self, clips: Sequence[Clip]) -> None:
        spans = (clip.footage.span for clip in clips)
        in_seconds = any(span != WHOLE and not span.in_frames for span in spans)
        needs_times = in_seconds or self.cut.needs_times or self.looking.needs_times
        if needs_times and not self.video.has_times:
            raise VideoError(
                "it states no frame rate, so seconds mean nothing without --source-fps"
            )

    def _cutter(self, clips: Sequence[Clip]) -> Cutter:
        return Cutter(clips, self.cut, self.looking.fps, self.video)

    def _looked_at(self, clips: Sequence[Clip]) -> set[int] | None:
        """The frames that will be looked at, if that is known before decoding."""
        if self.video.timeline is None:
            return None
        if self.looking.view is None:
            return set()
        cutter, wanted = self._cutter(clips), set()
        for moment in self.video.timeline:
            within, _ = cutter.place(moment)
            if any(piece.looks_at_last for piece in within):
                wanted.add(moment.index)
            if cutter.done:
                break
        return wanted

    def _add(self, moment: Moment, pieces: list[Piece]) -> None:
        frame, view, thumbnail = moment.frame, self.looking.view, None
        if frame is not None:
            self.heartbeat()
            self.converter = self.converter or self.sizing.converter(self.video, frame)
        for piece in pieces:
            if piece.damage and not self.salvage:
                continue
            opened = self.open.get(piece)
            if opened is None:
                describe, batch_size = self.looking.describer(), self.looking.batch_size
                descriptors = DescriptorBuffer(describe, batch_size, self.scratch)
                opened = self.open[piece] = OpenPiece(descriptors, self.hold)
            if frame is None or self.converter is None:
                continue
            if view and piece.looks_at_last:
                if thumbnail is None:
                    thumbnail = self.converter.thumbnail(frame, view.size, view.color, view.square)
                opened.descriptors.add(thumbnail)
            if opened.room > 0:
                opened.hold(len(piece.times) - 1, self.converter.compact(frame))

    def _close(self, piece: Piece) -> Scanned | Lost:
        opened = self.open.pop(piece, None)
        if opened is None or (piece.damage and not self.salvage):
            return Lost(piece, _why_lost(piece))
        if (most := piece.clip.handling.max_seconds) and self._lasts_over(most, piece):
            return Lost(piece, f"it lasts over {most:g} s, so it is not trimmed as it must be")
        descriptors = opened.descriptors
        return Scanned(piece, descriptors.finish(), opened.held, descriptors.release_pages)

    def _lasts_over(self, seconds: float, piece: Piece) -> bool:
        timeline = self.video.timeline
        return (timeline[-1].start if timeline else piece.times[-1]) > seconds


def _why_lost(piece: Piece) -> str:
    if piece.problem:
        return piece.problem
    advice = "; --keep-damaged builds what decodes" if piece.times else ""
    number, start, end = piece.stretch
    where = "" if number is None else f"from {start:g} to {end:g} s: "
    return f"{where}{piece.damage}{advice}"


def frames_at(
    video: Video,
    wanted: Sequence[Sequence[int]],
    sizing: Sizing,
    heartbeat: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, FrameConverter, Frame]]:
    """Yield (number of a list, converter, frame) for the frames in each list."""
    owners, converter = defaultdict(list), None
    for number, indices in enumerate(wanted):
        for index in indices:
            owners[index].append(number)
    for moment in video.moments(set(owners), is_small(sizing.max_side)):
        if (frame := moment.frame) is not None:
            heartbeat()
            converter = converter or sizing.converter(video, frame)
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
