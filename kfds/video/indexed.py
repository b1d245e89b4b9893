"""Decoding only what given frames need. Anything unexpected makes the caller decode in order."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import av
import numpy as np

from kfds.arrays import Array
from kfds.video.container import cropping
from kfds.video.corrections import Corrector
from kfds.video.decoding import Decoded
from kfds.video.index import PacketIndex
from kfds.video.reader import Frame, Moment, Video

THREADS_PER_CORE = 4  # a frame's thread often waits for the frames that it refers to
MAX_THREADS = 12
SEEK_PACKETS = 32  # fewer are quicker to read through


class Inexact(Exception):
    """The index does not hold: there is damage, or packets and frames do not correspond."""


class IndexedVideo(Video):
    """Its moments are those of a `Video`, and may be asked for again."""

    def __init__(self, opened: Video, index: PacketIndex, cores: int) -> None:
        """It takes over the file of `opened`, from which the index was read."""
        vars(self).update(vars(opened))
        self.index, self.size = index, (self.stream.width, self.stream.height)
        self.numbers: dict[int | None, int] = {s: n for n, s in enumerate(index.stamps.tolist())}
        self.correct = Corrector(cropping(self.container, self.stream), False)
        threads = min(THREADS_PER_CORE * cores, MAX_THREADS) if cores > 1 else 1
        self.decoder.codec.thread_count, self.decoder.codec.thread_type = threads, "FRAME"
        self.first: Frame | None = None
        self.position = len(index.stamps)  # of the packet that the demuxer would give next

    @cached_property
    def timeline(self) -> list[Moment]:
        return list(super().moments())

    def first_frame(self, earliest: Frame) -> Frame:
        assert self.first is not None
        return self.first

    def again(self) -> AbstractContextManager[Video]:
        return nullcontext(self)

    def moments(self, wanted: Collection[int] | None = None) -> Iterator[Moment]:
        numbers = np.arange(len(self.timeline)) if wanted is None else np.array(sorted(wanted), int)
        if len(numbers) and numbers[-1] >= len(self.timeline):
            raise Inexact
        if len(numbers) and numbers[0] and self.first is None:
            next(self._frames(np.array([0])))
        frames = self._frames(numbers)
        for moment in self.timeline:
            if wanted is None or moment.index in wanted:
                yield Moment(moment.index, next(frames), moment.start, moment.end, moment.reach)
            else:
                yield moment

    def _pictures(self) -> Iterator[Decoded]:
        index, seconds = self.index, self.decoder.seconds
        stamps, durations = index.stamps[index.frames].tolist(), index.durations[index.frames]
        for stamp, duration in zip(stamps, durations.tolist(), strict=True):
            yield Decoded(None, seconds(stamp), duration)

    def _frames(self, numbers: Array) -> Iterator[Frame]:
        stamps = iter(self.index.stamps[self.index.frames[numbers]].tolist())
        wanted = next(stamps, None)
        try:
            for run in self.index.needed(numbers):
                for frame in self._decoded(run):
                    if frame.pts == wanted:
                        wanted = next(stamps, None)
                        corrected = self.correct(frame)
                        self.first = self.first or corrected
                        yield corrected
        except av.FFmpegError as error:
            raise Inexact from error
        raise Inexact  # more was asked for than has come

    def _decoded(self, run: Array) -> Iterator[Frame]:
        """The frames of these packets, each checked before any that is made from it is given."""
        codec, index = self.decoder.codec, self.index
        packets = run[index.shown[run] & (index.stamps[run] >= index.stamps[run[0]])]
        packets = packets[np.argsort(index.stamps[packets])]
        # A B-frame shows before the later frame that it is made from, and must wait for that.
        latest, to_come = np.maximum.accumulate(packets), np.minimum.accumulate(packets[::-1])[::-1]
        settled = np.r_[latest[:-1] < to_come[1:], True].tolist()
        expected = zip(index.stamps[packets].tolist(), settled, strict=True)
        if codec.is_open:
            codec.flush_buffers()
        waiting: list[Frame] = []
        begins = index.stamps[run[0]].item()
        for frame in (frame for packet in self._packets(run) for frame in codec.decode(packet)):
            if frame.pts is not None and frame.pts < begins:  # it lacks its references
                continue
            stamp, is_settled = next(expected, (-1, False))
            odd = frame.is_corrupt or frame.interlaced_frame  # its fields may be two packets
            if odd or frame.pts != stamp or (frame.width, frame.height) != self.size:
                raise Inexact
            waiting.append(frame)
            if is_settled:
                yield from waiting
                waiting = []
        if next(expected, None):
            raise Inexact

    def _packets(self, run: Array) -> Iterator["av.Packet[Any] | None"]:
        first, last, used = int(run[0]), int(run[-1]), set(run.tolist())
        if not 0 <= first - self.position <= SEEK_PACKETS:
            self.container.seek(int(self.index.stamps[first]), stream=self.stream)
        self.position = len(self.numbers)
        for packet in self.container.demux(self.stream):
            number = self.numbers.get(packet.pts, -1) if packet.size else -1
            if number in used:
                yield packet
            if number >= last:
                self.position = number + 1
                break
        yield None
