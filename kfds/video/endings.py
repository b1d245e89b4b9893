"""Whether a file ends where its format says that a file may end.

Demuxers stop quietly at a cut, and these formats promise no length that would show it.
"""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import IO

import av

from kfds.disk.remote_file import Readable, open_readable, size_of_readable
from kfds.video.container import ANY_TAGS

TAIL_BYTES = 1 << 17  # more than an Ogg page or an MPEG packet
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
NUT_INDEX = bytes.fromhex("4e58dd672f23e64e")
NUT_PADDING = b"N" * 64  # no packet may begin with this byte
DV_SEQUENCE_BYTES = 12_000


def ends_properly(path: Readable, format: str) -> bool:
    """`format` is the first of FFmpeg's names for it."""
    if format not in CHECKS:
        return True
    with open_readable(path) as file:
        return CHECKS[format](file, size_of_readable(path))


def _read(file: IO[bytes], start: int, count: int) -> bytes:
    file.seek(max(0, start))
    return file.read(count)


def _tail(file: IO[bytes], size: int) -> bytes:
    return _read(file, size - TAIL_BYTES, TAIL_BYTES)


def _transport_stream(file: IO[bytes], size: int) -> bool:
    """The last packets begin with the sync byte. M2TS puts four bytes before each."""
    tail = _tail(file, size)
    written = len(tail.rstrip(b"\0"))  # a recorder may have reserved more than it wrote
    return any(
        set(tail[:end][-last::-step][:8]) == {0x47}
        for end in {len(tail), *range(written, min(written + 4, len(tail)))}
        for last, step in ((188, 188), (188, 192), (204, 204))
    )


def _program_stream(file: IO[bytes], size: int) -> bool:
    """The packets of the last pack fit in the file."""
    tail = _tail(file, size)
    position = tail.rfind(b"\0\0\1\xba")
    if position < 0:
        return True
    header = tail[position : position + 14].ljust(14, b"\0")
    position += 14 + (header[13] & 7) if header[4] & 0x40 else 12  # MPEG-2, MPEG-1
    while tail.startswith(b"\0\0\1", position) and tail[position + 3 : position + 4] != b"\xb9":
        position += 6 + int.from_bytes(tail[position + 4 : position + 6])
    return position <= len(tail)


def _ogg(file: IO[bytes], size: int) -> bool:
    """The last page is whole, and has the end-of-stream flag."""
    page = _tail(file, size).rpartition(b"OggS\0")[2]
    segments = int.from_bytes(page[21:22])
    whole = len(page) >= 22 + segments + sum(page[22 : 22 + segments])
    return whole and bool(page[0] & 4)


def _gif(file: IO[bytes], size: int) -> bool:
    return _tail(file, size).rstrip(b"\0\r\n").endswith(b"\0;")


def _avi(file: IO[bytes], size: int) -> bool:
    while (head := file.read(8)).startswith(b"RIFF"):
        if file.seek(int.from_bytes(head[4:], "little"), os.SEEK_CUR) > size:
            return False
    return True


def _mp4(file: IO[bytes], size: int) -> bool:
    """Each fragment is whole. An ordinary MP4 has an index, which says more."""
    position = 0
    fragmented = False
    kind = b""
    while len(head := _read(file, position, 16)) >= 8:
        length = int.from_bytes(head[:4])
        kind = head[4:8]
        length = int.from_bytes(head[8:]) if length == 1 else length
        fragmented |= kind == b"moof"
        if length < 8:
            break
        position += length
    return not fragmented or (kind != b"moof" and (kind != b"mdat" or position <= size))


def _asf(file: IO[bytes], size: int) -> bool:
    properties = file.read(TAIL_BYTES).partition(ASF_FILE_PROPERTIES)[2]
    live = int.from_bytes(properties[72:73]) & 1
    return bool(live) or int.from_bytes(properties[24:32], "little") <= size


def _nut(file: IO[bytes], size: int) -> bool:
    """It ends in an index. If it was written without one, padding does not lengthen a packet."""
    index_bytes = int.from_bytes(_read(file, size - 12, 8))
    if _read(file, size - index_bytes, len(NUT_INDEX)) == NUT_INDEX:
        return True
    return _packet_bytes(file, b"") == _packet_bytes(file, NUT_PADDING)


def _packet_bytes(file: IO[bytes], padding: bytes) -> int:
    rest = io.BytesIO(padding)
    total = 0
    file.seek(0)
    padded = SimpleNamespace(read=lambda count: file.read(count) or rest.read(count))
    with suppress(av.FFmpegError), av.open(padded, "r", "nut", **ANY_TAGS) as container:
        for packet in container.demux():
            total += packet.size
    return total


def _flv(file: IO[bytes], size: int) -> bool:
    """The last tag fits in the file. Tags are walked only if its closing length is missing."""
    length = int.from_bytes(_read(file, size - 4, 4))
    if int.from_bytes(_read(file, size - length - 3, 3)) == length - 11:
        return True
    position = 13
    while (head := _read(file, position, 4)) and head[0] in (8, 9, 18):
        position += 15 + int.from_bytes(head[1:])
    return position <= size + 4


CHECKS: dict[str, Callable[[IO[bytes], int], bool]] = {
    "asf": _asf,
    "avi": _avi,
    "dv": lambda file, size: size % DV_SEQUENCE_BYTES == 0,
    "flv": _flv,
    "gif": _gif,
    "mov": _mp4,
    "mpeg": _program_stream,
    "mpegts": _transport_stream,
    "nut": _nut,
    "ogg": _ogg,
}
