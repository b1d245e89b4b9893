"""Decoding only what given frames need. Anything unexpected makes the caller decode in order."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property
from itertools import chain, islice
from queue import SimpleQueue

import numpy as np

from kfds.common.arrays import Array
from kfds.common.threads import ahead
from kfds.video.decoding import Decoded
from kfds.video.hdr import is_hdr
from kfds.video.index import PacketIndex
from kfds.video.planes import shrink, size_in_memory
from kfds.video.reader import Frame, Moment, Video
from kfds.video.runs import Inexact, RunDecoder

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
    def timeline(self) -> list[Moment]:
        return list(super().moments())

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
        frames = self._frames(numbers, small)
        for moment in self.timeline:
            if wanted is None or moment.index in wanted:
                yield Moment(moment.index, next(frames), moment.start, moment.end, moment.reach)
            else:
                yield moment

    def _pictures(self) -> Iterator[Decoded]:
        index = self.index
        seconds = self.decoder.seconds
        stamps = index.stamps[index.frames].tolist()
        durations = index.durations[index.frames]
        for stamp, duration in zip(stamps, durations.tolist(), strict=True):
            yield Decoded(None, seconds(stamp), duration)

    def _frames(self, numbers: Array, small: bool) -> Iterator[Frame]:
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
