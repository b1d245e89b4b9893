"""An even sample of a source's frames, within a budget of bytes, for fitting a method."""

import heapq

import numpy as np
from msgspec.structs import astuple

from kfds.pipeline.worker.cutting import Piece
from kfds.selection.method import ClipFrames, Excerpt
from kfds.store.row import Row

MIN_RUN_FRAMES = 64
GOLDEN = 0.6180339887498949  # its multiples fall evenly on the circle, however many there are


class Excerpts:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.kept: list[tuple[float, Excerpt]] = []  # a heap, with the first to go on top
        self.rank: float | None = None
        self.cutoff = 1.0
        self.seen = self.held = self.all_frames = 0

    def add(self, row: Row, piece: Piece, frames: ClipFrames) -> None:
        segments = None if row.segments is None else [astuple(s) for s in row.segments]
        self.seen += len(frames)
        self.all_frames += len(piece.times)
        room = self.max_bytes // max(8, frames.descriptors.nbytes // len(frames))
        length = (
            len(frames) if len(frames) <= room else min(max(MIN_RUN_FRAMES, room // 32), room + 1)
        )
        for start in range(0, len(frames), length):
            self.rank = (frames.seed / 2**64 if self.rank is None else self.rank + GOLDEN) % 1
            if self.rank < self.cutoff:
                run = slice(start, start + length)
                part = ClipFrames(
                    np.array(frames.descriptors[run]),
                    frames.timestamps[run],
                    metadata=frames.metadata,
                )
                excerpt = Excerpt(
                    part,
                    row.label,
                    row.group,
                    continues=start > 0,
                    key=piece.key,
                    clip_frames=len(piece.times),
                    segments=segments,
                )
                heapq.heappush(self.kept, (-self.rank, excerpt))
                self.held += len(part)
            while self.held > room and len(self.kept) > 1:
                rank, dropped = heapq.heappop(self.kept)
                self.cutoff, self.held = -rank, self.held - len(dropped.frames)

    def finish(self) -> list[Excerpt]:
        return [
            excerpt._replace(weight=self.seen / self.held, stride=self.all_frames / self.seen)
            for _, excerpt in self.kept
        ]
