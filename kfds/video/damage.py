"""A stream's packets, with the damage that decoders do not report."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import av
import av.logging
from av.format import Flags
from av.stream import Discard

from kfds.disk.remote_file import Readable, size_of_readable
from kfds.video.container import Container, format_of, log_level, new_decoder
from kfds.video.endings import ends_properly

SLACK_SECONDS = 0.2
SLACK_FRAMES = 2

# Broadcast streams are cut and joined anywhere: undecodable first packets, broken continuity
# counters and jumps of the clock are normal there. The limit is the ffmpeg command's.
BROADCAST = ("mpegts", "mpeg")
MAX_JUMP_SECONDS = 10

# In these, a packet's stamp is only its number.
COUNTING = ("avi", "mjpeg", "jpeg_pipe", "mpegvideo")
# These state only the whole file's duration, which may be that of its sound.
ONE_DURATION = ("matroska", "flv", "rm")
AVI_CHUNK_HEAD = 8

BROKEN = re.compile("EBML number|ended prematurely|exceeds containing|Read error|CRC mismatch")
BROKEN_CONTAINER = "truncated or damaged (the container is broken)"
MISSING_PACKETS = "damaged (packets are missing)"
NO_COMPLAINTS: AbstractContextManager[list[str]] = nullcontext([])


@contextmanager
def demuxer_complaints() -> Iterator[list[str]]:
    """Matroska and Ogg skip over damage, and say so only in FFmpeg's log. Filled on leaving."""
    complaints: list[str] = []
    with log_level(av.logging.ERROR), av.logging.Capture() as logged:
        yield complaints
    complaints += [message for _, _, message in logged if BROKEN.search(message)]


class Inspector:
    """Watches the packets of a file, and compares the last of them with the header's promise."""

    def __init__(
        self, container: Container, stream: av.VideoStream, path: Readable, complained: bool
    ) -> None:
        """`complained`: the demuxer met damage while the file was being opened."""
        self.container, self.stream, self.path = container, stream, path
        self.complained = complained
        self.file_size = size_of_readable(path)
        self.format = format_of(container)
        self.broadcast = self.format in BROADCAST
        self.period = 1 / float(stream.guessed_rate or 25)
        self.last: av.Packet[Any] | None = None
        self.last_key: av.Packet[Any] | None = None
        self.suspect = 0  # packets still to watch after a broken continuity counter
        self.ends: dict[int, int] = {}  # by stream, in its time base
        # An AVI's stamps only count its packets. Its index says what they would be without a hole.
        entries = stream.index_entries if self.format == "avi" else ()
        self.stamps_by_place = {entry.pos + AVI_CHUNK_HEAD: entry.timestamp for entry in entries}
        self.skipped = 0
        untimed = Flags.no_timestamps in Flags(container.format.flags) or self.format in COUNTING
        # Whether the frames after a loss can still be given their true times.
        self.timed = not untimed or bool(self.stamps_by_place)
        self.lost_end: str | None = None  # why frames are missing after the last packet

    def packets(self) -> Iterator[tuple["av.Packet[Any]", str | None]]:
        """Each packet, with what is wrong with it. A hole or a cut spoils the packet before it."""
        problem = None
        for found in self._demuxed():
            if isinstance(found, str):
                problem = self.lost_end = problem or found
                continue
            self.lost_end = None
            if self.last is not None:
                yield self.last, problem or (self._hole_before(found) if self.broadcast else None)
                problem = None
            if found.is_corrupt and not self.broadcast:
                problem = "truncated or damaged (a packet is incomplete)"
            self.last = found
            if found.is_keyframe:
                self.last_key = found
        self.lost_end = self.lost_end or self._shortfall()
        if self.last is not None:
            yield self.last, problem or self.lost_end

    def promised_seconds(self) -> float:
        """How long the header says that the picture lasts; 0 if it does not say."""
        stream = self.stream
        ticks = stream.frames if self.format == "avi" else stream.duration
        if ticks and stream.time_base:
            return float(ticks * stream.time_base)
        return (self.container.duration or 0) / av.time_base

    def _demuxed(self) -> Iterator["av.Packet[Any] | str"]:
        """The stream's packets, and what goes wrong between them."""
        watching = self.format in ("matroska", "ogg")
        ends = self.ends
        picture_index = self.stream.index
        try:
            if self.complained:  # opening read ahead; reading again shows where the damage is
                with demuxer_complaints():
                    self.container.seek(self.container.start_time or 0)
            streams = list(self.container.streams) if self.format in ONE_DURATION else [self.stream]
            for stream in self.container.streams:
                if stream not in streams:
                    stream.discard = Discard.all  # or FFmpeg would still read and parse it
            packets = self.container.demux(streams)
            while True:
                with demuxer_complaints() if watching else NO_COMPLAINTS as logged:
                    packet = next(packets, None)
                if logged:
                    yield BROKEN_CONTAINER
                if packet is None:
                    return
                if packet.size:
                    if self.stamps_by_place and self._restamped(packet):
                        yield MISSING_PACKETS
                    index = packet.stream_index
                    start = packet.pts
                    if start is not None or (start := packet.dts) is not None:
                        ends[index] = max(ends.get(index, 0), start + (packet.duration or 0))
                    if index == picture_index:
                        yield packet
        except av.FFmpegError as error:
            yield f"damaged ({error.strerror})"
        except IndexError:  # PyAV raises it for a packet of a stream that does not exist
            yield BROKEN_CONTAINER

    def _restamped(self, packet: "av.Packet[Any]") -> bool:
        """Put a packet where the index has it; whether packets were lost just before it."""
        listed = self.stamps_by_place.get(packet.pos or 0)
        before = self.skipped
        if packet.dts is not None:
            self.skipped = before if listed is None else max(before, listed - packet.dts)
            if self.skipped:
                packet.dts += self.skipped
                packet.pts = None if packet.pts is None else packet.pts + self.skipped
        return self.skipped > before

    def _hole_before(self, packet: "av.Packet[Any]") -> str | None:
        """A join breaks the counter too, but only lost data leaves a gap in time as well."""
        self.suspect = 4 if packet.is_corrupt else max(0, self.suspect - 1)
        if self.suspect and self.last and self.last.dts is not None and packet.dts is not None:
            gap = (packet.dts - self.last.dts) * packet.time_base
            if SLACK_FRAMES * self.period - 1e-9 <= gap < MAX_JUMP_SECONDS:
                return MISSING_PACKETS
        return None

    def _shortfall(self) -> str | None:
        """Why the file counts as truncated, if it does."""
        stream = self.stream
        container = self.container
        entries = stream.index_entries
        reached = self.ends.get(stream.index, 0)
        if len(entries):
            last = entries[len(entries) - 1]
            if last.pos + last.size > self.file_size:
                return "truncated (the index points past the end of the file)"
        if self.format == "avi":
            # The header also counts empty frames, so a low count alone proves nothing.
            cut = reached < stream.frames and not ends_properly(self.path, "avi")
            return f"truncated (the header promises {stream.frames} frames)" if cut else None
        if self.format == "mxf" and reached < (stream.duration or 0):
            return f"truncated (the header promises {stream.duration} frames)"
        if self.format in ONE_DURATION and container.duration:
            promised = container.duration / av.time_base
            ends = [end * (container.streams[i].time_base or 0) for i, end in self.ends.items()]
            if max(ends, default=0) + max(SLACK_SECONDS, SLACK_FRAMES * self.period) < promised:
                return f"truncated (the header promises {promised:.1f} s)"
        if not ends_properly(self.path, self.format) or self._last_packet_is_cut():
            return "truncated (its end is missing)"
        return None

    def _last_packet_is_cut(self) -> bool:
        last = self.last
        if last is None:
            return False
        if self.format == "yuv4mpegpipe":
            return self.file_size - (last.pos or 0) - last.size > len("FRAME\n")
        if self.format in (*BROADCAST, "hevc") and self.stream.codec_context.name == "hevc":
            # This decoder reads past the end of a cut frame, so what follows changes the picture.
            return self._decoded_with(b"\x55" * 64) != self._decoded_with(b"\xaa" * 64)
        return False

    def _decoded_with(self, padding: bytes) -> list[bytes]:
        """The last frame, decoded roughly: from the last key frame, without those between."""
        codec = new_decoder("hevc")
        codec.extradata = self.stream.codec_context.extradata
        codec.options = {"flags": "+output_corrupt", "flags2": "+showall"}
        before = [self.last_key] if self.last_key not in (None, self.last) else []
        frames = []
        for packet in (*before, av.Packet(bytes(self.last or b"") + padding), None):
            with suppress(av.FFmpegError):
                frames += codec.decode(packet)
        return [frame.to_ndarray(format="gray", threads=1).tobytes() for frame in frames]
