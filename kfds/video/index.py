"""An index of a video's packets, for files in which each packet is surely one frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import av
import numpy as np

from kfds.common.arrays import Array
from kfds.video.corrections import may_hold_measurements
from kfds.video.damage import Inspector
from kfds.video.decoding import REORDER_FRAMES
from kfds.video.nal import Slice, first_slice

# These containers store a true time for every packet. AVI, TS and raw streams do not.
FORMATS = ("mov", "matroska")
# VP8 has packets that show nothing, and MPEG-4 has packets of two frames.
CODECS = ("h264", "hevc", "vp9", "libdav1d", "prores")
LENGTH_BYTES_AT = {"h264": 4, "hevc": 21}  # in the codec's header
SEEK_PACKETS = 32  # fewer are quicker to read through


class Inexact(Exception):
    """The index does not hold: there is damage, or packets and frames do not correspond."""


@dataclass(frozen=True)
class PacketIndex(ABC):
    """Its arrays but `frames` are by packet, in the file's order."""

    stamps: Array
    last_duration: int  # of the frame that shows last
    entries: Array  # whether decoding may start at it
    shown: Array  # False where an edit list hides it
    frames: Array  # the packet of each shown frame, in showing order

    @abstractmethod
    def referred_to(self, first: int, last: int) -> Array:
        """For each packet from an entry to `last`, whether others of them may need it."""

    def packet_with(self, stamp: int | None) -> int:
        """Its number, or -1."""
        order, stamps = self._by_stamp
        place = min(int(stamps.searchsorted(stamp or 0)), len(order) - 1)
        return int(order[place]) if stamps[place] == stamp else -1

    def fetch(self, frames: Array) -> None:  # noqa: B027
        """Told of all the frames that will be asked for, it may get their packets together."""

    def needed(self, frames: Array) -> Iterator[Array]:
        """The packets that these frames need, as runs that each start at an entry."""
        for first, packets in self.runs_for(frames):
            used = self.referred_to(first, packets[-1]).copy()
            used[packets - first] = True
            yield first + np.flatnonzero(used)

    def runs_for(self, frames: Array) -> Iterator[tuple[int, Array]]:
        """Each one's entry, and the packets of these frames in it."""
        wanted = np.sort(self.frames[frames])
        starts = np.minimum.accumulate(self._entries_for(wanted)[::-1])[::-1]
        # A run goes on where the next frame's entry lies within it, or straight after.
        breaks = np.flatnonzero(starts[1:] > wanted[:-1] + 1) + 1
        return zip(starts[np.r_[0, breaks]].tolist(), np.split(wanted, breaks), strict=True)

    @cached_property
    def _by_stamp(self) -> tuple[Array, Array]:
        order = np.argsort(self.stamps, kind="stable")
        return order, self.stamps[order]

    def stretches(self, frames: Array) -> list[Array]:
        """These frames in consecutive parts, each of which can be decoded by itself."""
        starts = self._entries_for(self.frames[frames]) // SEEK_PACKETS
        return np.split(frames, np.flatnonzero(np.diff(starts)) + 1)

    def _entries_for(self, packets: Array) -> Array:
        entries = np.flatnonzero(self.entries)
        latest = np.searchsorted(entries, packets, side="right") - 1
        # In an open group, frames that show before its key frame come from the group before.
        latest -= self.stamps[packets] < self.stamps[entries[latest]]
        return entries[np.maximum(latest, 0)]


@dataclass(frozen=True)
class ReadIndex(PacketIndex):
    """Of a file whose packets have all been read."""

    references: Array

    def referred_to(self, first: int, last: int) -> Array:
        return self.references[first : last + 1]


def may_be_indexed(inspector: Inspector) -> bool:
    codec = inspector.stream.codec_context
    return (
        inspector.format in FORMATS
        and codec.name in CODECS
        and not inspector.complained
        and not may_hold_measurements(codec.format)
        and (codec.name not in LENGTH_BYTES_AT or _has_four_byte_lengths(codec))
        # Old x264 wrote 4:4:4 wrongly, and the decoder learns that from the first packet alone.
        and not (codec.name == "h264" and "444" in (codec.pix_fmt or "444"))
    )


def _has_four_byte_lengths(codec: av.VideoCodecContext) -> bool:
    """Whether its packets are in the only form that `first_slice` reads."""
    header = codec.extradata or b""
    place = LENGTH_BYTES_AT[codec.name]
    return header[:1] == b"\1" and len(header) > place and header[place] & 3 == 3


def slice_reader(codec: av.VideoCodecContext) -> Callable[[bytes | memoryview, bool], Slice | None]:
    """It takes a packet, and whether that is flagged as a key frame."""
    if codec.name not in LENGTH_BYTES_AT:
        return lambda packet, is_key: Slice(is_key, True)
    hevc, header = codec.name == "hevc", codec.extradata or b""
    return lambda packet, is_key: first_slice(packet, hevc, header)


def references_among(references: Array, layers: Array) -> Array:
    """A higher layer may need any frame."""
    return np.asarray((references > 0) | (layers < layers.max()))


def read_index(inspector: Inspector, heartbeat: Callable[[], None]) -> PacketIndex | None:
    """Reads every packet. None if there is any doubt, so that the file is decoded in order."""
    codec: av.VideoCodecContext = inspector.stream.codec_context
    rows, slice_of = [], slice_reader(codec)
    for packet, problem in inspector.packets():
        if key := packet.is_keyframe:
            heartbeat()
        kind, stamp = slice_of(memoryview(packet), key), packet.pts
        if problem or not kind or stamp is None or (key and packet.has_sidedata("new_extradata")):
            return None
        rows.append((stamp, packet.duration or 0, packet.is_discard, key, *kind))
    if not rows:
        return None
    stamps, durations, hidden, keys, entries, references, layers = np.array(rows, np.int64).T
    frames = showing_order(stamps, keys > 0, hidden == 0, codec)
    if frames is None or not entries[0]:
        return None
    is_entry, is_reference = (keys & entries) > 0, references_among(references, layers)
    return ReadIndex(
        stamps, int(durations[frames[-1]]), is_entry, hidden == 0, frames, is_reference
    )


def showing_order(
    stamps: Array, keys: Array, shown: Array, codec: av.VideoCodecContext
) -> Array | None:
    """The packet of each shown frame. None if a decoder might give others, or another order."""
    order = np.argsort(stamps, kind="stable")
    frames = order[shown[order]]
    displaced = np.abs(order - np.arange(len(order))).max()
    # At a join of stream copies, stamps may overlap. A decoder shows the earlier part first.
    parted = np.maximum.accumulate(stamps)[:-1] < np.minimum.accumulate(stamps[::-1])[-2::-1]
    sure = (
        len(frames)
        and keys[0]
        and stamps[frames[0]] >= stamps[0]  # frames shown before the first key frame may not decode
        and parted[keys[1:]].all()
        and np.diff(stamps[order]).all()
        # True stamps reorder frames if, and only if, the stream has B-frames.
        and bool(displaced) == bool(codec.has_b_frames)
        and displaced <= REORDER_FRAMES + 1
    )
    return frames if sure else None
