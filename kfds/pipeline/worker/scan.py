"""The first step of selection: one pass over a source, which cuts out and describes its pieces."""

from collections import defaultdict, deque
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
from kfds.video.index import Inexact
from kfds.video.moments import Frame, FrameTimes
from kfds.video.planes import is_small, size_in_memory
from kfds.video.reader import Video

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
    snap: bool = False


class Scanned(NamedTuple):
    piece: Piece
    descriptors: Array
    held: dict[int, Frame]  # decoded frames by their place in it; none if they were too many
    release_pages: Callable[[], None]  # of descriptors that are mapped from disk


class Lost(NamedTuple):
    piece: Piece
    reason: str


class Use(NamedTuple):
    """Of a frame, in one piece."""

    piece: Piece
    place: int
    is_looked_at: bool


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
        cutter, view = Cutter(clips, self.cut, self.looking.fps, self.video), self.looking.view
        holds_large = self.hold and not is_small(self.sizing.max_side)
        small = not holds_large and (view is None or is_small(view.size))
        times = self.video.timeline
        complete = self._by_index(cutter, times, small) if times else self._in_order(cutter, small)
        yield from map(self._close, complete)

    def size_of(self, piece: Piece, indices: list[int]) -> tuple[int, int]:
        """Width and height as stored, if these frames were seen to decode; else (0, 0)."""
        looked_at = self.looking.view is not None and set(piece.looked_at.tolist()).issuperset(
            indices
        )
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

    def _in_order(self, cutter: Cutter, small: bool) -> Iterator[Piece]:
        for moment in self.video.moments(None, small):
            within, complete = cutter.place(moment)
            if moment.frame is not None:
                sound = (piece for piece in within if self.salvage or not piece.damage)
                self._add(moment.frame, [Use(p, len(p.times) - 1, p.looks_at_last) for p in sound])
            yield from complete
            if complete and cutter.done:
                return
        yield from cutter.finish()

    def _by_index(self, cutter: Cutter, times: FrameTimes, small: bool) -> Iterator[Piece]:
        """The pieces are known beforehand, so only the frames that are looked at are decoded."""
        pieces, uses = deque(cutter.all_pieces(times)), defaultdict(list)
        for piece in pieces:
            piece.key_frames = times.key_frames if self.looking.snap else None
            for place in piece.looked_at.tolist() if self.looking.view else ():
                uses[piece.start_frame + place].append(Use(piece, place, True))
        for moment in self.video.moments(uses, small):
            assert moment.frame
            self._add(moment.frame, uses[moment.index])
            while pieces and _last_looked_at(pieces[0]) <= moment.index:
                yield pieces.popleft()
        yield from pieces

    def _add(self, frame: Frame, uses: list[Use]) -> None:
        self.heartbeat()
        self.converter = self.converter or self.sizing.converter(self.video, frame)
        view, thumbnail = self.looking.view, None
        for piece, place, is_looked_at in uses:
            opened = self._opened(piece)
            if view and is_looked_at:
                if thumbnail is None:
                    thumbnail = self.converter.thumbnail(frame, view.size, view.color, view.square)
                opened.descriptors.add(thumbnail)
            if opened.room > 0:
                opened.hold(place, self.converter.compact(frame))

    def _opened(self, piece: Piece) -> OpenPiece:
        if piece not in self.open:
            describe, batch_size = self.looking.describer(), self.looking.batch_size
            descriptors = DescriptorBuffer(describe, batch_size, self.scratch)
            self.open[piece] = OpenPiece(descriptors, self.hold)
        return self.open[piece]

    def _close(self, piece: Piece) -> Scanned | Lost:
        opened = self._opened(piece)
        del self.open[piece]
        if not piece.times or (piece.damage and not self.salvage):
            return Lost(piece, _why_lost(piece))
        if (most := piece.clip.handling.max_seconds) and self._lasts_over(most, piece):
            return Lost(piece, f"it lasts over {most:g} s, so it is not trimmed as it must be")
        descriptors = opened.descriptors
        return Scanned(piece, descriptors.finish(), opened.held, descriptors.release_pages)

    def _lasts_over(self, seconds: float, piece: Piece) -> bool:
        timeline = self.video.timeline
        return (timeline.starts.item(-1) if timeline else piece.times[-1]) > seconds


def _last_looked_at(piece: Piece) -> int:
    return piece.start_frame + int(piece.looked_at[-1]) if piece.times else -1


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
            moment = timeline.moment(min(index, len(timeline) - 1))
            if not moment.start - SLACK_SECONDS <= time <= moment.reach + SLACK_SECONDS:
                raise Inexact
