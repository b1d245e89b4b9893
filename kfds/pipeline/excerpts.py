"""An even sample of a source's footage, within a budget of frames, for fitting a method."""

import heapq

import numpy as np

from kfds.selection.method import Excerpt, Footage

MIN_RUN_FRAMES = 64
GOLDEN = 0.6180339887498949  # its multiples fall evenly on the circle, however many there are


class Excerpts:
    def __init__(self, room: int) -> None:
        self.room = room
        self.kept: list[tuple[float, Excerpt]] = []  # a heap, with the first to go on top
        self.rank: float | None = None
        self.cutoff = 1.0
        self.frames = self.held = 0

    def add(self, clip: Footage) -> None:
        self.frames += len(clip)
        length = len(clip) if len(clip) <= self.room else max(MIN_RUN_FRAMES, self.room // 32)
        for start in range(0, len(clip), length):
            self.rank = (clip.seed / 2**64 if self.rank is None else self.rank + GOLDEN) % 1
            if self.rank < self.cutoff:
                rows, times = clip.rows[start:][:length], clip.timestamps[start:][:length]
                excerpt = Excerpt(Footage(np.array(rows), times), continues=start > 0)
                heapq.heappush(self.kept, (-self.rank, excerpt))
                self.held += len(times)
            while self.held > self.room and len(self.kept) > 1:
                rank, dropped = heapq.heappop(self.kept)
                self.cutoff, self.held = -rank, self.held - len(dropped.footage)

    def finish(self) -> list[Excerpt]:
        return [excerpt._replace(weight=self.frames / self.held) for _, excerpt in self.kept]
