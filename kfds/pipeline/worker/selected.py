"""What a scan finds of each clip, and the manifest row that follows from it."""

from dataclasses import dataclass

import numpy as np

from kfds.common.arrays import Array
from kfds.pipeline.worker.cutting import Piece
from kfds.selection.method import ClipFrames, Selection
from kfds.store.row import ASSUMED_RATE, Row
from kfds.video.reader import Frame


@dataclass
class ClipFailure:
    piece: Piece
    reason: str


@dataclass
class DescribedClip:
    """A clip, or one --clip-seconds piece of it, as its method sees it."""

    piece: Piece
    frames: ClipFrames  # those that it looks at
    held: dict[int, Frame]  # decoded frames by their place in it; none if they were too many


@dataclass
class SelectedClip(DescribedClip):
    selection: Selection
    nominal_fps: float
    has_times: bool  # or that rate is only assumed
    size: tuple[int, int]  # width and height as stored; (0, 0) until its keyframes are decoded

    def take_keyframes(self) -> list[Frame]:
        """Those that are at hand, which is all or none. The other frames are let go."""
        held, self.held = self.held, {}
        keyframes = [held[index] for index in self.selection.indices if index in held]
        return keyframes if len(keyframes) == len(self.selection.indices) else []

    @property
    def frame_indices(self) -> list[int]:
        return [self.piece.start_frame + index for index in self.selection.indices]

    @property
    def rate_assumed(self) -> bool:
        return not self.has_times and len(self.piece.times) > 1

    @property
    def note(self) -> str:
        piece = self.piece
        frames = piece.start_frame + len(piece.times)
        notes = (
            self.selection.note,
            piece.damage and f"kept although {piece.damage}",
            piece.cut_short and f"cut short: the source ends after {frames} frames",
            self.rate_assumed and ASSUMED_RATE,
        )
        return "; ".join(note for note in notes if note)

    def row(self, source_sha256: str = "") -> Row:
        piece, clip, times = self.piece, self.piece.clip, np.array(self.piece.times)
        fps = _frame_rate(times, self.nominal_fps)
        end = piece.held_until or float(times[-1]) + 1 / fps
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
            fps=fps,
            frame_indices=self.frame_indices,
            timestamps=times[self.selection.indices].tolist(),
            threshold=self.selection.threshold,
            note=self.note,
            width=self.size[0],
            height=self.size[1],
            metadata=clip.metadata,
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
