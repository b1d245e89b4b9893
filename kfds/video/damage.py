"""Damage that decoders do not report, told from headers that are merely a little off."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import av.logging

SLACK_SECONDS = 0.2
SLACK_FRAMES = 2

# Broadcast streams are cut and joined anywhere: undecodable first packets, broken continuity
# counters and jumps of the clock are normal there. The limit is the ffmpeg command's.
BROADCAST = ("mpegts", "mpeg")
MAX_JUMP_SECONDS = 10

BROKEN = re.compile("EBML number|ended prematurely|exceeds containing|Read error|CRC mismatch")
TAIL_BYTES = 1 << 17  # more than an Ogg page


@contextmanager
def demuxer_complaints() -> Iterator[list[str]]:
    """Matroska and Ogg skip over damage, and say so only in FFmpeg's log. Filled on leaving."""
    complaints: list[str] = []
    level, skipping = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as logged:
            yield complaints
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skipping)
    complaints += [message for _, _, message in logged if BROKEN.search(message)]


class Inspector:
    """Watches the packets of a file, and compares the last of them with the header's promise."""

    def __init__(
        self, container: av.container.InputContainer, stream: av.VideoStream, path: str
    ) -> None:
        self.container, self.stream, self.path = container, stream, path
        self.file_size = os.path.getsize(path)
        self.formats = set(container.format.name.split(","))
        self.broadcast = container.format.name in BROADCAST
        self.skips_damage = bool(self.formats & {"matroska", "ogg"})
        self.last: av.Packet[Any] | None = None
        self.suspect = 0  # packets still to watch after a broken continuity counter
        # Where only the whole file has a duration, its sound may be what lasts that long.
        self.by_duration = bool(self.formats & {"matroska", "flv"})
        self.streams = list(container.streams) if self.by_duration else [stream]
        self.ends: dict[int, int] = {}  # by stream, in its time base

    def see(self, packet: "av.Packet[Any]") -> str | None:
        """What is wrong with this packet, if anything."""
        start = packet.dts if packet.pts is None else packet.pts
        if start is not None:
            index = packet.stream_index
            self.ends[index] = max(self.ends.get(index, 0), start + (packet.duration or 0))
        if packet.stream_index != self.stream.index:
            return None
        last, self.last = self.last, packet
        if not self.broadcast:
            return "truncated or damaged (a packet is incomplete)" if packet.is_corrupt else None
        # A join breaks the counter too, but only lost data leaves a gap in time as well.
        self.suspect = 4 if packet.is_corrupt else max(0, self.suspect - 1)
        if self.suspect and last and last.dts is not None and packet.dts is not None:
            gap = (packet.dts - last.dts) * packet.time_base
            if SLACK_FRAMES / (self.stream.guessed_rate or 25) <= gap < MAX_JUMP_SECONDS:
                return "damaged (packets are missing)"
        return None

    def shortfall(self) -> str | None:
        """Why the file counts as truncated, if it does."""
        stream, container = self.stream, self.container
        entries = stream.index_entries
        if len(entries):
            last = entries[len(entries) - 1]
            if last.pos + last.size > self.file_size:
                return "truncated (the index points past the end of the file)"
        if "avi" in self.formats:
            # The header also counts empty frames, so a low count alone proves nothing.
            if self.ends.get(stream.index, 0) < stream.frames and self._riff_is_cut():
                return f"truncated (the header promises {stream.frames} frames)"
        elif self.by_duration and container.duration:
            promised = container.duration / av.time_base
            ends = [end * (container.streams[i].time_base or 0) for i, end in self.ends.items()]
            frame_seconds = 1 / (stream.guessed_rate or 25)
            if max(ends, default=0) + max(SLACK_SECONDS, SLACK_FRAMES * frame_seconds) < promised:
                return f"truncated (the header promises {promised:.1f} s)"
        elif not self._ends_properly():
            return "truncated (its end is missing)"
        return None

    def _ends_properly(self) -> bool:
        """For formats that promise no length, but show where they end."""
        if "yuv4mpegpipe" in self.formats and self.last:
            return self.file_size - (self.last.pos or 0) - self.last.size <= len("FRAME\n")
        if not self.formats & {"gif", "ogg"}:
            return True
        with open(self.path, "rb") as file:
            file.seek(max(0, self.file_size - TAIL_BYTES))
            tail = file.read()
        if "gif" in self.formats:
            return tail.rstrip(b"\0\r\n").endswith(b"\0;")
        flags = tail.rpartition(b"OggS\0")[2][:1]
        return bool(int.from_bytes(flags) & 4)  # the last page's end-of-stream flag

    def _riff_is_cut(self) -> bool:
        """Whether the file ends inside one of its top-level chunks."""
        with open(self.path, "rb") as file:
            while (head := file.read(8)).startswith(b"RIFF"):
                if file.seek(int.from_bytes(head[4:], "little"), os.SEEK_CUR) > self.file_size:
                    return True
        return False
