"""Selection, from a scan to a row. `build`, `select`, `select_frames` and `predict` share it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from kfds.common.arrays import Array, in_parts, runs_of
from kfds.errors import Drop
from kfds.options.building import DecodingOptions
from kfds.pipeline.core.clip_inputs import ClipInputs
from kfds.pipeline.core.tasks import Entry
from kfds.pipeline.worker.descriptor_buffer import DescriptorBuffer
from kfds.pipeline.worker.open_piece import Looking
from kfds.pipeline.worker.scan import Scan, Scanned
from kfds.selection import junk
from kfds.selection.method import ClipFrames, Selection
from kfds.selection.selector import Selector
from kfds.store.row import ASSUMED_RATE, Row, SkippedFrames
from kfds.video.moments import Frame

BLOCK = 64  # frames at a time, so that a long clip is never copied whole


def looking_of(selector: Selector, decoding: DecodingOptions) -> Looking:
    method, scan_fps = selector.method, decoding.scan_fps
    return Looking(
        method.view(),
        method.describer,
        method.batch_size,
        fps=scan_fps or method.scan_fps,
        needs_times=bool(scan_fps) or selector.budget.kind == "fps",
        snap=decoding.snap,
        crop=str(decoding.crop) if decoding.crop else None,
        skip=decoding.skip or (),
    )


@dataclass
class Candidate:
    """A scanned piece, as its method is to see it."""

    scan: Scan
    scanned: Scanned
    selector: Selector
    inputs: ClipInputs

    def __post_init__(self) -> None:
        self.piece, measured = self.scanned.piece, self.scanned.measured
        self.flags = measured.flags if measured else np.zeros(len(self.piece.looked_at), np.uint8)
        skipped = sum(junk.FLAGS[name] for name in self.scan.looking.skip)
        self.is_usable = self.flags & skipped == 0
        is_worthy = self.flags & (skipped | junk.BLANK) == 0
        if self.selector.method.avoids_blank and is_worthy.any():
            self.is_usable = is_worthy
        self.places = self.piece.looked_at[self.is_usable]  # of the frames that the method gets

    @cached_property
    def frames(self) -> ClipFrames:
        descriptors, release_pages = self.scanned.descriptors, self.scanned.release_pages
        if len(descriptors) > len(self.places):
            usable = DescriptorBuffer(np.asarray, BLOCK, self.scan.scratch)
            for block in in_parts(np.flatnonzero(self.is_usable).tolist(), BLOCK):
                usable.add_batch(descriptors[block])
                release_pages()
            descriptors, release_pages = usable.finish(), usable.release_pages
        beat = self.scan.heartbeat

        def heartbeat() -> None:
            beat()
            release_pages()

        return ClipFrames(
            descriptors,
            np.array(self.piece.times)[self.places],
            self.selector.seed_for(self.piece.key),
            heartbeat,
            self.selector.fitted_for(self.inputs.part),
            self.inputs.label,
            self.inputs.metadata,
        )

    def choose(self) -> "Selected":
        try:
            return Selected(self, self._selection())
        except Drop as drop:
            return Selected(self, Selection([], note=str(drop)))

    def _selection(self) -> Selection:
        piece, scan, looking = self.piece, self.scan, self.scan.looking
        if reason := scan.cut.why_dropped(piece.stretch, piece.shown_until, scan.video.period):
            raise Drop(reason)
        if not len(self.places):
            reasons = dict.fromkeys(frames.reason for frames in self.skipped)
            raise Drop(f"{' or '.join(sorted(reasons))} throughout")
        at_most = bool(looking.skip)
        selection = self.selector.among(self.frames, self.places, len(piece.times), at_most)
        if looking.snap and looking.is_blind:
            return replace(selection, indices=piece.snapped(np.array(selection.indices)).tolist())
        return selection

    @cached_property
    def skipped(self) -> list[SkippedFrames]:
        """Runs of the frames that were looked at, each under the first reason that holds."""
        runs, left = [], np.ones(len(self.flags), bool)
        for reason in self.scan.looking.skip:
            found = left & (self.flags & junk.FLAGS[reason] > 0)
            left &= ~found
            runs += [
                SkippedFrames(self.piece.start_frame + first, last - first + 1, reason)
                for first, last in self.piece.looked_at[runs_of(found) - [0, 1]].tolist()
            ]
        return sorted(runs, key=lambda run: run.start_frame)

    def scores(self, indices: list[int]) -> Array | None:
        """The method's, for each frame of the piece, with these for its keyframes."""
        among_seen = np.flatnonzero(np.isin(self.places, indices)).tolist()
        if (measured := self.selector.method.scores(self.frames, among_seen)) is None:
            return None
        scores = np.full(len(self.piece.times), np.nan)
        scores[self.places] = measured
        return scores


class Selected:
    """A piece with its keyframes. One that was dropped has none, and its note says why."""

    def __init__(self, candidate: Candidate, selection: Selection) -> None:
        self.candidate, self.selection = candidate, selection
        self.piece, self.converter = candidate.piece, candidate.scanned.converter
        self.frame_indices = [self.piece.start_frame + index for index in selection.indices]
        self.rate_assumed = not candidate.scan.video.has_times and len(self.piece.times) > 1

    def keyframes_at_hand(self) -> list[Frame]:
        """All or none."""
        held, indices = self.candidate.scanned.held, self.selection.indices
        return [held[index] for index in indices] if held.keys() >= set(indices) else []

    @cached_property
    def stored_size(self) -> tuple[int, int]:
        """Width and height; (0, 0) unless its keyframes were seen to decode."""
        scan, seen = self.candidate.scan, set(self.piece.looked_at.tolist())
        if self.converter and (scan.decodes_every_frame or seen >= set(self.selection.indices)):
            return self.converter.width, self.converter.height
        return 0, 0

    @property
    def note(self) -> str:
        if not self.selection.indices:
            return self.selection.note
        piece = self.piece
        frames = piece.start_frame + len(piece.times)
        skipped = sum(run.num_frames for run in self.candidate.skipped)
        notes = (
            self.selection.note,
            skipped and f"skipped {skipped}",
            piece.damage and f"kept although {piece.damage}",
            piece.cut_short and f"cut short: the source ends after {frames} frames",
            self.rate_assumed and ASSUMED_RATE,
        )
        return "; ".join(note for note in notes if note)

    def row(self, entry: Entry, source_sha256: str = "", pixel_hash: str = "") -> Row:
        piece, candidate, times = self.piece, self.candidate, np.array(self.piece.times)
        fps = _frame_rate(times, candidate.scan.video.nominal_fps)
        end = piece.held_until or float(times[-1]) + 1 / fps
        region = candidate.scanned.region
        row = Row(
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
            width=self.stored_size[0],
            height=self.stored_size[1],
            damaged=piece.damage is not None,
            cut_short=piece.cut_short,
            rate_assumed=self.rate_assumed,
            shot=piece.stretch.shot,
            crop=list(region) if region else None,
            skipped=candidate.skipped if candidate.scan.looking.skip else None,
        )
        if (measured := candidate.scanned.measured) and self.selection.indices:
            row.brightness, row.sharpness, row.motion = measured.figures.tolist()
            row.signature = measured.signature.tobytes()
            blank = piece.looked_at[measured.flags & junk.BLANK > 0]
            row.blank_keyframes = len(set(blank.tolist()).intersection(self.selection.indices))
        return row


def _frame_rate(times: Array, nominal: float) -> float:
    """The header's rate if the frames bear it out, else their mean rate."""
    if len(times) < 2:
        return nominal
    intervals = np.sort(np.diff(times))
    if abs(intervals[len(intervals) // 2] * nominal - 1) < 0.05:
        return nominal
    return float(1 / intervals.mean())
