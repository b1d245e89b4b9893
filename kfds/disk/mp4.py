"""The index that an MP4 or MOV file has of its packets, as arrays.

FFmpeg reads it too, but hands it out one entry at a time, and without the times of showing.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np

from kfds.common.arrays import Array

# A smaller file is quick to read whole, which shows more of its damage. Stored hashes depend on it.
LARGE_BYTES = 32 << 20
MAX_INDEX_BYTES = 256 << 20
FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
MAX_TOP_BOXES = 16
PARENTS = (b"edts", b"mdia", b"minf", b"stbl")  # each lies in the track, or in an earlier one

VARIABLE_RATE_CODECS = (b"avc1", b"avc3", b"hvc1", b"hev1", b"vp09", b"av01")

Boxes = dict[bytes, memoryview]


class Track(NamedTuple):
    """The arrays are by packet, in the order of decoding."""

    places: Array  # in the file
    sizes: Array
    decoding_stamps: Array
    stamps: Array  # of showing, before any edit list moves them all
    keys: Array


def read_index_box(file: IO[bytes], size: int) -> bytes | None:
    """The contents of `moov`. None if it is another kind of file."""
    position = 0
    for _ in range(MAX_TOP_BOXES):
        file.seek(position)
        kind, head, length = _box_head(file.read(16))
        if length < head or position + length > size or not (position or kind in FIRST_BOXES):
            return None
        if kind == b"moov":
            file.seek(position + head)
            return file.read(length - head) if length <= MAX_INDEX_BYTES else None
        position += length
    return None


def plain_track(index_box: bytes, number: int) -> Track | None:
    """None for one with fragments, several edits or several codec headers, or with damage."""
    boxes = list(_boxes(memoryview(index_box)))
    tracks = [body for kind, body in boxes if kind == b"trak"]
    with suppress(KeyError, IndexError, ValueError):
        found = _all_within(tracks[number])
        is_plain = int.from_bytes(found[b"stsd"][4:8]) == 1 and _edit_count(found) <= 1
        if is_plain and b"mvex" not in dict(boxes):
            return _track(found)
    return None


def describes_the_picture(index_box: bytes) -> bool:
    """Whether any change of the video would change the sizes of its packets, and so this index."""
    tracks = (body for kind, body in _boxes(memoryview(index_box)) if kind == b"trak")
    videos = {
        number: found
        for number, found in enumerate(map(_all_within, tracks))
        if bytes(found.get(b"hdlr", b""))[8:12] == b"vide"
    }
    for number, found in videos.items():
        track = plain_track(index_box, number)
        if track is None or bytes(found[b"stsd"][12:16]) not in VARIABLE_RATE_CODECS:
            return False
        _, counts = np.unique(track.sizes, return_counts=True)
        if 2 * counts.max(initial=0) >= len(track.sizes):  # they are padded to a fixed rate
            return False
    return bool(videos)


def _track(boxes: Boxes) -> Track:
    """Packets that all have one size are not listed, and so raise ValueError like any damage."""
    if int.from_bytes(boxes[b"stsz"][4:8]):
        raise ValueError("no sizes")
    sizes = _table(boxes[b"stsz"][4:], 1)[:, 0]
    steps = _run_lengths(boxes[b"stts"], len(sizes))
    decoding_stamps = np.cumsum(steps) - steps
    delays = _run_lengths(boxes[b"ctts"], len(sizes)) if b"ctts" in boxes else 0
    keys = np.full(len(sizes), b"stss" not in boxes)
    if b"stss" in boxes:
        keys[_table(boxes[b"stss"], 1)[:, 0] - 1] = True
    return Track(_places(boxes, sizes), sizes, decoding_stamps, decoding_stamps + delays, keys)


def _places(boxes: Boxes, sizes: Array) -> Array:
    """Packets follow one another within chunks."""
    name, kind = (b"co64", ">i8") if b"co64" in boxes else (b"stco", ">u4")
    chunks = _table(boxes[name], 1, kind)[:, 0]
    first_chunks, packets_each, _ = _table(boxes[b"stsc"], 3).T
    counts = _repeated(packets_each, np.diff(first_chunks, append=len(chunks) + 1), len(chunks))
    before = np.cumsum(sizes) - sizes
    shifts = chunks - before[np.cumsum(counts) - counts]
    return np.asarray(before + _repeated(shifts, counts, len(sizes)))


def _run_lengths(box: memoryview, total: int) -> Array:
    counts, values = _table(box, 2, ">i4").T
    return _repeated(values, counts, total)


def _repeated(values: Array, counts: Array, total: int) -> Array:
    if counts.sum() != total:
        raise ValueError("the tables disagree")
    return np.repeat(values, counts)


def _table(box: memoryview, columns: int, kind: str = ">u4") -> Array:
    rows = int.from_bytes(box[4:8])
    return np.frombuffer(box, kind, rows * columns, 8).reshape(rows, columns).astype(np.int64)


def _edit_count(boxes: Boxes) -> int:
    """Without a first edit that only delays the picture."""
    if b"elst" not in boxes:
        return 0
    box = boxes[b"elst"]
    width = 8 if box[0] else 4
    is_delay = int.from_bytes(box[8 + width : 8 + 2 * width], signed=True) == -1
    return int.from_bytes(box[4:8]) - is_delay


def _all_within(parent: memoryview) -> Boxes:
    found = dict(_boxes(parent))
    for kind in PARENTS:
        found = (
            dict(_boxes(found.get(kind, memoryview(b"")))) | found
        )  # MOV has a second, inner `hdlr`
    return found


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while data:
        kind, head, length = _box_head(bytes(data[:16]))
        if length < head:
            return
        yield kind, data[head:length]
        data = data[length:]


def _box_head(start: bytes) -> tuple[bytes, int, int]:
    """Its kind, the length of its head, and its whole length."""
    length = int.from_bytes(start[:4])
    return (start[4:8], 16, int.from_bytes(start[8:16])) if length == 1 else (start[4:8], 8, length)
