"""Selection, from a scan to a row. `build`, `select`, `select_frames` and `predict` share it."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from kfds.common.arrays import Array
from kfds.errors import Drop
from kfds.options.building import DecodingOptions
from kfds.pipeline.core.clip_inputs import ClipInputs
from kfds.pipeline.core.tasks import Entry
from kfds.pipeline.worker.cutting import Piece
from kfds.pipeline.worker.scan import Looking, Scan, Scanned
from kfds.selection.method import ClipFrames, Selection
from kfds.selection.selector import Selector
from kfds.store.row import ASSUMED_RATE, Row
from kfds.video.moments import Frame


def looking_of(selector: Selector, decoding: DecodingOptions) -> Looking:
    method, scan_fps = selector.method, decoding.scan_fps
    return Looking(
        method.view(),
        method.describer,
        method.batch_size,
        fps=scan_fps or method.scan_fps,
        needs_times=bool(scan_fps) or selector.budget.kind == "fps",
        snap=decoding.snap,
    )


def clip_frames(scan: Scan, scanned: Scanned, selector: Selector, inputs: ClipInputs) -> ClipFrames:
    """A piece as its method sees it."""
    piece, release_pages = scanned.piece, scanned.release_pages

    def heartbeat() -> None:
        scan.heartbeat()
        release_pages()

    return ClipFrames(
        scanned.descriptors,
        np.array(piece.times)[piece.looked_at],
        selector.seed_for(piece.key),
        heartbeat,
        selector.fitted_for(inputs.part),
        inputs.label,
        inputs.metadata,
    )


def choose(scan: Scan, scanned: Scanned, selector: Selector, inputs: ClipInputs) -> "Selected":
    piece, frames = scanned.piece, clip_frames(scan, scanned, selector, inputs)
    try:
        if reason := scan.cut.why_dropped(piece.stretch, piece.shown_until, scan.video.period):
            raise Drop(reason)
        selection = selector.among(frames, piece.looked_at, len(piece.times))
        if scan.looking.snap and selector.method.view() is None:
            indices = piece.snapped(np.array(selection.indices)).tolist()
            selection = replace(selection, indices=indices)
    except Drop as drop:
        selection = Selection([], note=str(drop))
    return selected_as(scan, scanned, frames, selection)


def selected_as(
    scan: Scan, scanned: Scanned, frames: ClipFrames, selection: Selection
) -> "Selected":
    piece, video = scanned.piece, scan.video
    size = scan.size_of(piece, selection.indices)
    return Selected(
        piece, frames, scanned.held, selection, video.nominal_fps, video.has_times, size
    )


@dataclass
class Selected:
    """A piece with its keyframes. One that was dropped has none, and its note says why."""

    piece: Piece
    frames: ClipFrames  # those that the method looked at
    held: dict[int, Frame]
    selection: Selection
    nominal_fps: float
    has_times: bool  # or that rate is only assumed
    size: tuple[int, int]  # width and height as stored; (0, 0) until its keyframes are decoded

    def take_keyframes(self) -> list[Frame]:
        """Those that are at hand, which is all or none. The other frames are let go."""
        keyframes = [self.held[index] for index in self.selection.indices if index in self.held]
        self.held.clear()
        return keyframes if len(keyframes) == len(self.selection.indices) else []

    @property
    def frame_indices(self) -> list[int]:
        return [self.piece.start_frame + index for index in self.selection.indices]

    @property
    def rate_assumed(self) -> bool:
        return not self.has_times and len(self.piece.times) > 1

    @property
    def note(self) -> str:
        if not self.selection.indices:
            return self.selection.note
        piece = self.piece
        frames = piece.start_frame + len(piece.times)
        notes = (
            self.selection.note,
            piece.damage and f"kept although {piece.damage}",
            piece.cut_short and f"cut short: the source ends after {frames} frames",
            self.rate_assumed and ASSUMED_RATE,
        )
        return "; ".join(note for note in notes if note)

    def row(self, entry: Entry, source_sha256: str = "", pixel_hash: str = "") -> Row:
        piece, times = self.piece, np.array(self.piece.times)
        fps = _frame_rate(times, self.nominal_fps)
        end = piece.held_until or float(times[-1]) + 1 / fps
        return Row(
            **structs.asdict(entry),
            source_sha256=source_sha256,
            pixel_hash=pixel_hash,
            start_frame=piece.start_frame,
            num_frames=len(times),
            start_seconds=float(times[0]),
            duration_seconds=round(end - float(times[0]), 9),
            fps=fps,
            frame_indices=self.frame_indices,
            timestamps=times[self.selection.indices].tolist(),
            threshold=self.selection.threshold,
            note=self.note,
            width=self.size[0],
            height=self.size[1],
            damaged=piece.damage is not None,
            cut_short=piece.cut_short,
            rate_assumed=self.rate_assumed,
        )


def _frame_rate(times: Array, nominal: float) -> float:
    """The header's rate if the frames bear it out, else their mean rate."""
    if len(times) < 2:
        return nominal
    intervals = np.sort(np.diff(times))
    if abs(intervals[len(intervals) // 2] * nominal - 1) < 0.05:
        return nominal
    return float(1 / intervals.mean())
