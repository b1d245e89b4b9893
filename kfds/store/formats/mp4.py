"""An ordinary H.264 MP4 of the keyframes, made so that most frames can be skipped.

Between two P-frames lies a run of B-frames, to which nothing refers. The row's `packets` say
where each frame lies, so a reader fetches and decodes only the wanted frames and their references.
"""

from __future__ import annotations

import math
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.store.formats.base import CheckedRange, Format, Parts, Snippets, Write, checked_extents
from kfds.store.row import Row
from kfds.video.nal import first_slice

if TYPE_CHECKING:
    from kfds.video.converter import FrameConverter
    from kfds.video.h264 import Mp4Writer
    from kfds.video.moments import Frame

# docs/performance.md says what each choice costs. ultrafast leaves out CABAC and deblocking, which
# would double the time to decode.
X264 = (
    "bframes=5:b-adapt=0:b-pyramid=none:keyint=126:scenecut=0:ipratio=1.1:pbratio=1.8:subme=1"
    ":chroma-qp-offset=-3:8x8dct=1:partitions=i8x8:dct-decimate=0:annexb=0"
)
# Below this bit rate, a source's quality falls by so many points for each halving.
GOOD_BITS_PER_PIXEL, POINTS_PER_HALVING, MOST_POINTS = 0.38, 7, 5

PACKET = np.dtype([("size", "<u4"), ("frame", "<u4"), ("kind", "u1")])
SKIPPABLE, REFERENCE, KEY = range(3)
TABLE_HEAD = struct.Struct("<IIH")  # CRC-32 of the rest, first packet's offset, header's length


def quantizer_for(quality: int) -> int:
    """Higher quality is a finer quantizer, on the scale that JPEG has."""
    return min(51, round(24 + (85 - quality) * 0.6))


class PacketTable(NamedTuple):
    """What a row's `packets` hold."""

    start: int  # of the first packet in the member; the others follow without a gap
    header: bytes  # H.264's parameter sets
    packets: Array  # of PACKET, in the file's order

    @classmethod
    def parse(cls, data: bytes) -> PacketTable:
        if len(data) < TABLE_HEAD.size or TABLE_HEAD.unpack_from(data)[0] != zlib.crc32(data[4:]):
            raise ValueError("the manifest's table of packets is damaged")
        _, start, length = TABLE_HEAD.unpack_from(data)
        end = TABLE_HEAD.size + length
        return cls(start, data[TABLE_HEAD.size : end], np.frombuffer(data, PACKET, offset=end))

    def packed(self) -> bytes:
        head = TABLE_HEAD.pack(0, self.start, len(self.header))[4:]
        rest = head + self.header + self.packets.tobytes()
        return zlib.crc32(rest).to_bytes(4, "little") + rest

    def needed(self, positions: Sequence[int]) -> tuple[Array, Array, Array]:
        """The numbers, starts and stops of the frames' packets, and of those that they refer to."""
        packets = self.packets
        wanted = np.zeros(len(packets), bool)
        try:
            wanted[positions] = True
            wanted = wanted[packets["frame"]]
        except IndexError:
            raise ValueError("the MP4 lacks frames") from None
        # A reference is needed if a wanted packet follows it before the next key frame.
        group = np.cumsum(packets["kind"] == KEY)
        last_wanted = np.full(len(packets) + 1, -1)
        last_wanted[group[wanted]] = np.flatnonzero(wanted)
        referred = (packets["kind"] != SKIPPABLE) & (np.arange(len(packets)) < last_wanted[group])
        numbers = np.flatnonzero(wanted | referred)
        stops = self.start + np.cumsum(packets["size"], dtype=np.int64)[numbers]
        return numbers, stops - packets["size"][numbers], stops


def _entry(frame: int, key: bool, data: bytes | memoryview) -> tuple[int, int, int]:
    """A packet's fields, as in PACKET."""
    if key:
        return len(data), frame, KEY
    found = first_slice(data)
    return len(data), frame, SKIPPABLE if found and not found.referred_to else REFERENCE


class Mp4Encoder:
    def __init__(self, row: Row, quality: int, write: Write, scratch: str | None) -> None:
        self.row = row
        self.write = write
        self.size = 0
        self.x264 = {"preset": "ultrafast", "qp": str(quantizer_for(quality)), "x264-params": X264}
        self.x264["a53cc"] = "0"  # the source's captions would be out of time
        self.file = tempfile.SpooledTemporaryFile(8 << 20, dir=scratch)  # noqa: SIM115
        self.writer: Mp4Writer | None = None
        self.entries: list[tuple[int, int, int]] = []
        self.checksums: list[int] = []

    def add(self, converter: FrameConverter, frame: Frame) -> None:
        if self.writer is None:
            from kfds.video.h264 import Mp4Writer

            size = converter.width, converter.height
            self.writer = Mp4Writer(self.file, *size, self.x264, converter.matrix)
        self._note(self.writer.add(converter.yuv(frame)))

    def close(self) -> None:
        assert self.writer
        self.writer.container.start_encoding()
        header = self.writer.codec.extradata or b""
        self._note(self.writer.close())
        with self.file as file:
            file.seek(0)
            start = file.read(256).index(b"mdat") + 4
            file.seek(0)
            while block := file.read(1 << 20):
                self.write(block)
        self.row.packets = PacketTable(start, header, np.array(self.entries, PACKET)).packed()
        self.row.checksums = np.array(self.checksums, "<u4").tobytes()

    def _note(self, written: list[tuple[int, bool, Any]]) -> None:
        for frame, key, packet in written:
            data = memoryview(packet)
            self.entries.append(_entry(frame, key, data))
            self.checksums.append(zlib.crc32(data))
            self.size += len(data)


class Mp4(Format):
    member = "mp4"
    feature: ClassVar[dict[str, Any]] = {"dtype": "video"}
    snippets = Snippets(
        datasets_needs="torchcodec; and FFmpeg's libraries",
        webdataset_needs="av",
        imports="av, io, ",
        # A decoder that is left open has threads, on which a forked loader worker would hang.
        frames='with av.open(io.BytesIO(sample["mp4"])) as mp4:\n    frames = list(mp4.decode())',
    )
    even_sides = True

    def encoder(self, row: Row, quality: int, write: Write, scratch: str | None) -> Mp4Encoder:
        return Mp4Encoder(row, quality, write, scratch)

    def quality_to_spare(self, source_bits_per_pixel: float) -> int:
        halvings = math.log2(GOOD_BITS_PER_PIXEL / source_bits_per_pixel)
        return min(MOST_POINTS, max(0, round(POINTS_PER_HALVING * halvings)))

    def extents(self, row: Row, positions: Sequence[int]) -> list[CheckedRange]:
        if row.packets is None:  # the first manifests have no table
            return [(0, row.size or 0, None)]
        return checked_extents(row, *PacketTable.parse(row.packets).needed(positions))

    def pictures(self, row: Row, positions: Sequence[int], parts: Parts) -> Iterator[Pixels]:
        from kfds.video.h264 import decode_packets

        if row.packets is None:
            table, parts = _from_file(parts)
        else:
            table = PacketTable.parse(row.packets)
        numbers, starts, stops = table.needed(positions)
        data = map(parts.read, starts.tolist(), stops.tolist())
        packets = zip(table.packets["frame"][numbers].tolist(), data, strict=True)
        repeats = Counter(positions)
        for shown, picture in decode_packets(table.header, packets, set(repeats)):
            if shown != next(iter(repeats), None) or picture.shape[:2] != (row.height, row.width):
                break
            yield from [picture] * repeats.pop(shown)
        if repeats:
            raise ValueError("the MP4's frames are not the manifest's")


def _from_file(whole: Parts) -> tuple[PacketTable, Parts]:
    from kfds.video.h264 import read_packets

    header, packets = read_packets(whole.blocks[0])
    table = PacketTable(0, header, np.array([_entry(*packet) for packet in packets], PACKET))
    return table, Parts.whole(b"".join(data for _, _, data in packets))


FORMAT = Mp4()
