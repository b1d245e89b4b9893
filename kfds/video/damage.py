"""Telling a file that ends early from one whose header is merely a little off."""

import os
from typing import Any

import av

SLACK_SECONDS = 0.2
SLACK_FRAMES = 2


class Inspector:
    """Watches the packets of a file, and compares the last of them with the header's promise."""

    def __init__(
        self, container: av.container.InputContainer, stream: av.VideoStream, path: str
    ) -> None:
        self.container, self.stream, self.path = container, stream, path
        self.file_size = os.path.getsize(path)
        self.formats = set(container.format.name.split(","))
        # Broadcast streams are cut and joined anywhere: undecodable first packets and broken
        # continuity counters are normal there. Real damage still shows in the frames.
        self.may_start_anywhere = bool(self.formats & {"mpegts", "mpeg"})
        # Where only the whole file has a duration, its sound may be what lasts that long.
        self.by_duration = bool(self.formats & {"matroska", "flv"})
        self.streams = list(container.streams) if self.by_duration else [stream]
        self.ends: dict[int, int] = {}  # by stream, in its time base

    def see(self, packet: "av.Packet[Any]") -> None:
        start = packet.dts if packet.pts is None else packet.pts
        if start is not None:
            index = packet.stream_index
            self.ends[index] = max(self.ends.get(index, 0), start + (packet.duration or 0))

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
        return None

    def _riff_is_cut(self) -> bool:
        """Whether the file ends inside one of its top-level chunks."""
        with open(self.path, "rb") as file:
            while (head := file.read(8)).startswith(b"RIFF"):
                if file.seek(int.from_bytes(head[4:], "little"), os.SEEK_CUR) > self.file_size:
                    return True
        return False
