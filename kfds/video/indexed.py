"""Decoding only what given frames need. Anything unexpected makes the caller decode in order."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property
from itertools import chain, islice
from queue import SimpleQueue

import numpy as np

from kfds.common.arrays import Array
from kfds.common.threads import ahead
from kfds.video.clock import MAX_HOLD_SECONDS, Clock, Stamps
from kfds.video.decoding import Decoded
from kfds.video.hdr import is_hdr
from kfds.video.index import Inexact, PacketIndex
from kfds.video.moments import Frame, FrameTimes, Moment
from kfds.video.planes import shrink, size_in_memory
from kfds.video.reader import Video
from kfds.video.runs import RunDecoder

THREADS_PER_CORE = 4  # a frame's thread often waits for the frames that it refers to
MAX_THREADS = 12
AHEAD_BYTES = 512 << 20


class IndexedVideo(Video):
    """Its moments are those of a `Video`, and may be asked for again."""

    def __init__(self, opened: Video, index: PacketIndex, cores: int) -> None:
        """It takes over the file of `opened`, from which the index was read."""
        super().__init__(opened.path, opened.max_pixels, opened.given_fps, opened.decoder)
        self.index = index
        self.cores = min(cores, MAX_THREADS)
        codec = self.stream.codec_context
        # Where H.264 reorders frames, one thread may give out a frame before another has flagged
        # it as damaged.
        is_safe = cores > 1 and not (codec.name == "h264" and codec.has_b_frames)
        self.threads = min(THREADS_PER_CORE * cores, MAX_THREADS) if is_safe else 1
        self.runs = RunDecoder(opened, index, self.threads)
        self.first: Frame | None = None

    @cached_property
    def timeline(self) -> FrameTimes:
        index, clock = self.index, Clock(self.period, False, self._all_stamps)
        stamps = self._seconds(index.stamps[index.frames])
        first = clock.start(stamps.item(0), self._lead(Decoded(None, stamps.item(0))), False)
        starts = np.r_[first, clock.all_next(stamps[1:])]
        last_seconds = self._last_seconds(index.last_duration)
        ends = np.r_[starts[1:], starts[-1] + last_seconds]
        reaches = np.where(ends - starts > self.held_seconds, ends - self.reach_margin, starts)
        return FrameTimes(starts, ends, reaches, np.flatnonzero(index.entries[index.frames]))

    def first_frame(self, earliest: Frame) -> Frame:
        assert self.first is not None
        return self.first

    def again(self) -> AbstractContextManager[Video]:
        return nullcontext(self)

    def moments(
        self, wanted: Collection[int] | None = None, small: bool = False
    ) -> Iterator[Moment]:
        numbers = np.arange(len(self.timeline)) if wanted is None else np.array(sorted(wanted), int)
        if len(numbers) and numbers[-1] >= len(self.timeline):
            raise Inexact
        # Not strict: a decoder that is asked for one more frame raises.
        for number, frame in zip(numbers.tolist(), self._frames(numbers, small), strict=False):
            yield self.timeline.moment(number, frame)

    def _seconds(self, stamps: Array) -> Array:
        numerator, denominator = self.decoder.time_base
        return np.asarray(stamps * numerator / denominator)

    def _all_stamps(self) -> Stamps:
        """The other streams' matter only at a jump of over a day."""
        picture = self._seconds(self.index.stamps)
        is_short = abs(picture).max() < MAX_HOLD_SECONDS / 2
        return Stamps(picture, []) if is_short else super()._all_stamps()

    def _frames(self, numbers: Array, small: bool) -> Iterator[Frame]:
        self.index.fetch(numbers)
        self.first = self.first or next(self.runs.frames(np.array([0])))
        small = small and not is_hdr(self.first)
        stretches = self.index.stretches(numbers) if self.cores > 1 else []
        if len(stretches) >= (3 * self.cores if self.threads > 1 else 2):
            frame_bytes = size_in_memory(shrink(self.first) if small else self.first)
            if (self.cores + 2) * max(map(len, stretches)) * frame_bytes <= AHEAD_BYTES:
                return self._side_by_side(stretches, small)
        return self.runs.frames(numbers)

    def _side_by_side(self, stretches: list[Array], small: bool) -> Iterator[Frame]:
        """Separate decoders never wait for each other, as one decoder's threads do."""
        idle: SimpleQueue[RunDecoder] = SimpleQueue()

        def decoded(numbers: Array) -> list[Frame]:
            runs = idle.get()
            try:
                frames = islice(runs.frames(numbers), len(numbers))
                return list(map(shrink, frames) if small else frames)
            finally:
                idle.put(runs)

        with ExitStack() as stack:
            for _ in range(self.cores):
                opened = stack.enter_context(Video(self.path, self.max_pixels))
                runs = RunDecoder(opened, self.index)
                # A decoder works around an old encoder's bugs, but only the first packet names it.
                next(runs.frames(np.array([0])))
                idle.put(runs)
            results = ahead(decoded, stretches, depth=self.cores + 1, threads=self.cores)
            # Closing it stops the threads, which must happen before their files are closed.
            with closing(results):
                yield from chain.from_iterable(results)
