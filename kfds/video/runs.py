"""Decoding the runs of packets that given frames need, and checking that the index holds."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.stream import Discard

from kfds.common.arrays import Array
from kfds.video.container import cropping, size_of
from kfds.video.corrections import Corrector
from kfds.video.index import SEEK_PACKETS, Inexact, PacketIndex
from kfds.video.moments import Frame
from kfds.video.reader import Video


class RunDecoder:
    def __init__(self, opened: Video, index: PacketIndex, threads: int = 1) -> None:
        self.container = opened.container
        self.stream = opened.stream
        self.codec = opened.decoder.codec
        self.index = index
        self.size = size_of(self.stream)
        self.correct = Corrector(cropping(self.container, self.stream), alpha_may_be_padding=False)
        for other in self.container.streams:
            if other.index != self.stream.index:
                other.discard = Discard.all  # or FFmpeg would still read it
        self.codec.thread_count = threads
        self.codec.thread_type = "FRAME"
        self.position = len(index.stamps)  # of the packet that the demuxer would give next

    def frames(self, numbers: Array) -> Iterator[Frame]:
        stamps = iter(self.index.stamps[self.index.frames[numbers]].tolist())
        wanted = next(stamps, None)
        try:
            for run in self.index.needed(numbers):
                for frame in self._decoded(run):
                    if frame.pts == wanted:
                        wanted = next(stamps, None)
                        yield self.correct(frame)
        except av.FFmpegError as error:
            raise Inexact from error
        raise Inexact  # the caller wants a frame that never came out

    def _decoded(self, run: Array) -> Iterator[Frame]:
        """The frames of these packets, each checked before any that is made from it is given."""
        codec = self.codec
        index = self.index
        packets = run[index.shown[run] & (index.stamps[run] >= index.stamps[run[0]])]
        packets = packets[np.argsort(index.stamps[packets])]
        # A B-frame shows before the later frame that it is made from, and must wait for that.
        latest = np.maximum.accumulate(packets)
        to_come = np.minimum.accumulate(packets[::-1])[::-1]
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
        first = int(run[0])
        last = int(run[-1])
        used = set(run.tolist())
        if not 0 <= first - self.position <= SEEK_PACKETS:
            self.container.seek(int(self.index.stamps[first]), stream=self.stream)
        self.position = len(self.index.stamps)
        for packet in self.container.demux(self.stream):
            number = self.index.packet_with(packet.pts) if packet.size else -1
            if number in used:
                yield packet
            if number >= last:
                self.position = number + 1
                break
        yield None
