"""One pass over a source: cut out its clips, and choose the keyframes of each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from kfds.arrays import Array, release_pages
from kfds.errors import VideoError
from kfds.pipeline.cutting import Cutter, Piece
from kfds.pipeline.rows import RowBuffer
from kfds.selection.method import Footage, Selection
from kfds.selection.registry import Selector
from kfds.sources.clip import Clip
from kfds.store.row import Row
from kfds.video.pictures import Painter, size_in_memory
from kfds.video.reader import Frame, Video

# Frames are held until their clip's keyframes are known. Past this, the source is decoded twice.
HOLD_BYTES = 256 << 20


@dataclass
class Cut:
    """A clip, or one --clip-seconds piece of it, with its keyframes chosen."""

    piece: Piece
    footage: Footage
    selection: Selection
    fps: float
    size: tuple[int, int]  # width and height, as stored
    keyframes: list[Frame] | None  # None if the clip was too large to hold

    @property
    def frame_indices(self) -> list[int]:
        return [self.piece.start_frame + index for index in self.selection.indices]

    @property
    def note(self) -> str:
        piece = self.piece
        frames = piece.start_frame + len(piece.times)
        notes = (
            self.selection.note,
            piece.damage and f"kept although {piece.damage}",
            piece.cut_short and f"cut short: the source ends after {frames} frames",
        )
        return "; ".join(note for note in notes if note)

    def row(self, source_sha256: str = "") -> Row:
        piece, clip, times = self.piece, self.piece.clip, self.footage.timestamps
        end = piece.held_until or float(times[-1]) + 1 / self.fps
        return Row(
            key=piece.key,
            label=clip.label,
            class_name=clip.class_name,
            group=clip.group,
            source=clip.source,
            source_sha256=source_sha256,
            splits=clip.splits,
            start_frame=piece.start_frame,
            num_frames=len(times),
            start_seconds=float(times[0]),
            duration_seconds=round(end - float(times[0]), 9),
            fps=self.fps,
            frame_indices=self.frame_indices,
            timestamps=times[self.selection.indices].tolist(),
            threshold=self.selection.threshold,
            note=self.note,
            width=self.size[0],
            height=self.size[1],
            metadata=clip.metadata,
        )


@dataclass
class Lost:
    piece: Piece
    reason: str


class Take:
    """The frames of one piece, as they go by."""

    def __init__(self, scan: "Scan") -> None:
        self.describe = scan.selector.method.describer()
        self.rows = RowBuffer(scan.scratch)
        self.held: list[Frame] | None = [] if scan.hold else None
        self.held_bytes = 0


@dataclass
class Scan:
    """How to scan; `painter` is set by the first frame."""

    selector: Selector
    size: int | None = None
    even: bool = False
    hold: bool = True
    clip_seconds: float | None = None
    keep_damaged: bool = False
    scratch: str | None = None
    tick: Callable[[], None] = lambda: None

    def run(self, video: Video, clips: Sequence[Clip]) -> Iterator[Cut | Lost]:
        """Yield an outcome for every clip, or for every piece of one."""
        self.salvage = self.keep_damaged or clips[0].known_damaged
        self.view = self.selector.method.view()
        self.takes: dict[Piece, Take] = defaultdict(lambda: Take(self))
        cutter = Cutter(clips, self.clip_seconds, video.period)
        for moment in video.moments():
            self.tick()
            within, complete = cutter.place(moment)
            if moment.frame is not None:
                if moment.index == 0:
                    self.painter = Painter(moment.frame, video, self.size, self.even)
                if within:
                    self._add(moment.frame, within)
            for piece in complete:
                yield self._close(piece, video)
            if cutter.done:
                return
        for piece in cutter.finish():
            yield self._close(piece, video)

    def _add(self, frame: Frame, pieces: list[Piece]) -> None:
        view = self.view
        if view:
            thumbnail = self.painter.thumbnail(frame, view.size, view.color, view.square)
        for piece in pieces:
            if piece.damage and not self.salvage:
                continue
            take = self.takes[piece]
            if view:
                take.rows.append(take.describe(thumbnail))
            if take.held is not None:
                take.held.append(compact := self.painter.compact(frame))
                # Overlapping takes share their frames, so the oldest one bounds the total.
                take.held_bytes += size_in_memory(compact)
                if take.held_bytes > HOLD_BYTES:
                    take.held = None

    def _close(self, piece: Piece, video: Video) -> Cut | Lost:
        take = self.takes.pop(piece, None)
        if take is None or (piece.damage and not self.salvage):
            return Lost(piece, self._why_lost(piece))

        def tick() -> None:
            self.tick()
            release_pages(take.rows.mapping)

        times = np.array(piece.times)
        footage = Footage(take.rows.finish(), times, self.selector.seed_for(piece.key), tick)
        selection = self.selector(footage)
        held, take.held = take.held, None
        keyframes = None if held is None else [held[index] for index in selection.indices]
        fps = _frame_rate(times, video.nominal_fps)
        size = self.painter.width, self.painter.height
        return Cut(piece, footage, selection, fps, size, keyframes)

    def _why_lost(self, piece: Piece) -> str:
        if piece.problem:
            return piece.problem
        advice = "; --keep-damaged builds what decodes" if piece.times else ""
        cut = self.clip_seconds is not None and piece.end < math.inf
        where = f"from {piece.start:g} to {piece.end:g} s: " if cut else ""
        return f"{where}{piece.damage}{advice}"


def _frame_rate(times: Array, nominal: float) -> float:
    """The header's rate if the frames bear it out, else their mean rate."""
    if len(times) < 2:
        return nominal
    intervals = np.sort(np.diff(times))
    if abs(intervals[len(intervals) // 2] * nominal - 1) < 0.05:
        return nominal
    return float(1 / intervals.mean())


def decode_again(
    open_video: Callable[[], AbstractContextManager[Video]],
    wanted: Sequence[Sequence[int]],
    size: int | None,
    even: bool = False,
    tick: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, Painter, Frame]]:
    """Yield (number of a list, painter, frame) for the frames in each list, never seeking."""
    owners = defaultdict(list)
    for number, indices in enumerate(wanted):
        for index in indices:
            owners[index].append(number)
    if not owners:
        return
    with open_video() as video:
        for moment in video.moments():
            tick()
            index, frame = moment.index, moment.frame
            if frame is None:
                continue
            if index == 0:
                painter = Painter(frame, video, size, even)
            for number in owners.pop(index, ()):
                yield number, painter, painter.compact(frame)
            if not owners:
                return
    raise VideoError(f"frame {min(owners)} does not decode")
