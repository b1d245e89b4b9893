"""The first step of selection: one pass over a source, which cuts out and describes its pieces."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kfds.clips.clip import WHOLE, Clip
from kfds.common.arrays import Array
from kfds.common.region import AUTO, Region
from kfds.errors import VideoError
from kfds.pipeline.core.cuts import Cut, Shots
from kfds.pipeline.worker.cutting import Cutter, Piece
from kfds.pipeline.worker.keyframes import Converters, Sizing
from kfds.pipeline.worker.measuring import Measured
from kfds.pipeline.worker.open_piece import Looking, OpenPiece
from kfds.video.bars import inside_bars
from kfds.video.converter import FrameConverter
from kfds.video.moments import Frame, FrameTimes, Moment
from kfds.video.planes import is_small
from kfds.video.reader import Video

# Frames are held until their clip's keyframes are known. Past this, those are decoded again.
HOLD_BYTES = 256 << 20


class Scanned(NamedTuple):
    piece: Piece
    region: Region | None
    converter: FrameConverter | None = None  # None if none of its frames was decoded
    descriptors: Array = np.empty(0)
    measured: Measured | None = None
    held: dict[int, Frame] = {}  # noqa: RUF012  # by their place in it; none if they were too many
    release_pages: Callable[[], None] = lambda: None  # of descriptors that are mapped from disk


class Lost(NamedTuple):
    piece: Piece
    reason: str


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

    def pieces(self, clips: Sequence[Clip]) -> Iterator[Scanned | Lost]:
        """Every piece of every clip, as soon as it is complete."""
        self._check_times(clips)
        self.salvage = self.keep_damaged or clips[0].handling.known_damaged
        self.regions, self.converters = self._regions(clips), Converters()
        self.open: dict[Piece, OpenPiece] = {}
        cutter, view = Cutter(clips, self.cut, self.looking.fps, self.video), self.looking.view
        needs_large = self.hold and not is_small(self.sizing.max_side)
        needs_large |= view is not None and not is_small(view.size)
        small = not (needs_large or any(self.regions.values()))
        if isinstance(self.cut, Shots):
            complete = self._in_order(cutter, self._with_shots(clips, cutter, small))
        elif times := self.video.timeline:
            complete = self._by_index(cutter, times, small)
        else:
            complete = self._in_order(cutter, self.video.moments(None, small))
        yield from map(self._close, complete)

    @property
    def decodes_every_frame(self) -> bool:
        return self.video.timeline is None or isinstance(self.cut, Shots)

    def _check_times(self, clips: Sequence[Clip]) -> None:
        spans = (clip.footage.span for clip in clips)
        in_seconds = any(span != WHOLE and not span.in_frames for span in spans)
        needs_times = in_seconds or self.cut.needs_times or self.looking.needs_times
        if needs_times and not self.video.has_times:
            raise VideoError(
                "it states no frame rate, so seconds mean nothing without --source-fps"
            )

    def _regions(self, clips: Sequence[Clip]) -> dict[str, Region | None]:
        """By the clips' keys."""
        crops = {clip.key: clip.handling.crop or self.looking.crop for clip in clips}
        regions: dict[str | None, Region | None] = {None: None}
        for crop in set(filter(None, crops.values())):
            if crop == AUTO:
                with self.video.again() as video:
                    regions[crop] = inside_bars(video, self.heartbeat)
            else:
                regions[crop] = Region.parse(crop)
        return {key: regions[crop] for key, crop in crops.items()}

    def _in_order(self, cutter: Cutter, moments: Iterable[Moment]) -> Iterator[Piece]:
        for moment in moments:
            within, complete = cutter.place(moment)
            if (frame := moment.frame) is not None:
                self._decoded(frame)
                for piece in within:
                    if self.salvage or not piece.damage:
                        self._opened(piece).add(frame, len(piece.times) - 1, piece.looks_at_last)
            if complete:
                yield from complete
                if cutter.done:
                    return
        yield from cutter.finish()

    def _by_index(self, cutter: Cutter, times: FrameTimes, small: bool) -> Iterator[Piece]:
        """The pieces are known beforehand, so only the frames that are looked at are decoded."""
        pieces, seen_by = deque(cutter.all_pieces(times)), defaultdict(list)
        for piece in pieces:
            piece.key_frames = times.key_frames if self.looking.snap else None
            for place in () if self.looking.is_blind else piece.looked_at.tolist():
                seen_by[piece.start_frame + place].append(piece)
        for moment in self.video.moments(seen_by, small):
            assert moment.frame
            self._decoded(moment.frame)
            for piece in seen_by[moment.index]:
                self._opened(piece).add(moment.frame, moment.index - piece.start_frame, True)
            while pieces and _last_looked_at(pieces[0]) <= moment.index:
                yield pieces.popleft()
        yield from pieces

    def _with_shots(self, clips: Sequence[Clip], cutter: Cutter, small: bool) -> Iterator[Moment]:
        """The moments, a little late, so that the cutter can first be told of each new shot."""
        from kfds.selection.shots import REACH, SIDE, ShotFinder  # PySceneDetect is slow to load

        wanted = None
        if times := self.video.timeline:
            uncut = Cutter(clips, Cut(), None, self.video).all_pieces(times)
            first = min((piece.start_frame for piece in uncut if piece.times), default=len(times))
            wanted = range(max(0, first - REACH - 1), len(times))
        finders = {region: ShotFinder() for region in self.regions.values()}
        waiting: deque[Moment] = deque()

        def released() -> Moment:
            moment = waiting.popleft()
            for region, finder in finders.items():
                if moment.frame and finder.begins_shot(moment.index):
                    keys = {key for key in self.regions if self.regions[key] == region}
                    cutter.begin_shot(keys, moment.start)
            return moment

        for moment in self.video.moments(wanted, small):
            if frame := moment.frame:
                self._decoded(frame)
                for region, converter in self.converters.items():
                    finders[region].add(moment.index, converter.thumbnail(frame, SIDE, True, True))
                moment.frame = converter.halved(frame) if small else frame  # to halve it only once
            waiting.append(moment)
            if len(waiting) > REACH:
                yield released()
        while waiting:
            yield released()

    def _decoded(self, frame: Frame) -> None:
        self.heartbeat()
        if not self.converters:
            self.converters = self.sizing.converters(self.video, frame, self.regions.values())

    def _opened(self, piece: Piece) -> OpenPiece:
        if piece not in self.open:
            converter, room = self.converters[self.regions[piece.clip.key]], self.hold * HOLD_BYTES
            self.open[piece] = OpenPiece(piece, converter, self.looking, room, self.scratch)
        return self.open[piece]

    def _close(self, piece: Piece) -> Scanned | Lost:
        opened, region = self.open.pop(piece, None), self.regions[piece.clip.key]
        if not piece.times or (piece.damage and not self.salvage):
            return Lost(piece, _why_lost(piece))
        if (most := piece.clip.handling.max_seconds) and self._lasts_over(most, piece):
            return Lost(piece, f"it lasts over {most:g} s, so it is not trimmed as it must be")
        if opened is None:
            return Scanned(piece, region)
        release_pages = opened.descriptors.release_pages
        return Scanned(
            piece, region, opened.converter, *opened.finish(), opened.held, release_pages
        )

    def _lasts_over(self, seconds: float, piece: Piece) -> bool:
        timeline = self.video.timeline
        return (timeline.starts.item(-1) if timeline else piece.times[-1]) > seconds


def _last_looked_at(piece: Piece) -> int:
    return piece.start_frame + int(piece.looked_at[-1]) if piece.times else -1


def _why_lost(piece: Piece) -> str:
    if piece.problem:
        return piece.problem
    advice = "; --keep-damaged builds what decodes" if piece.times else ""
    start, end, where = piece.stretch.start, piece.stretch.end, ""
    if piece.stretch.number is not None:
        where = f"from {start:g} to {end:g} s: " if np.isfinite(end) else f"from {start:g} s: "
    return f"{where}{piece.damage}{advice}"
