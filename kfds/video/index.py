"""An index of a video's packets, for files in which each packet is surely one frame."""

from collections.abc import Callable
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


@dataclass(frozen=True)
class PacketIndex:
    """All but `frames` are by packet, in the file's order."""

    stamps: Array
    durations: Array
    entries: Array  # whether decoding may start at it
    references: Array  # whether other frames may need it
    shown: Array  # False where an edit list hides it
    frames: Array  # the packet of each shown frame, in showing order

    @cached_property
    def by_stamp(self) -> dict[int | None, int]:
        return {stamp: packet for packet, stamp in enumerate(self.stamps.tolist())}

    def needed(self, frames: Array) -> list[Array]:
        """The packets that these frames need, as runs that each start at an entry."""
        wanted = np.sort(self.frames[frames])
        starts = np.minimum.accumulate(self._entries_for(wanted)[::-1])[::-1]
        # A run goes on where the next frame's entry lies within it, or straight after.
        breaks = np.flatnonzero(starts[1:] > wanted[:-1] + 1) + 1
        used = self.references.copy()
        used[wanted] = True
        firsts, lasts = starts[np.r_[0, breaks]], wanted[np.r_[breaks, len(wanted)] - 1]
        return [a + np.flatnonzero(used[a : b + 1]) for a, b in zip(firsts, lasts, strict=True)]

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


def read_index(inspector: Inspector, heartbeat: Callable[[], None]) -> PacketIndex | None:
    """Reads every packet. None if there is any doubt, so that the file is decoded in order."""
    codec: av.VideoCodecContext = inspector.stream.codec_context
    sliced = codec.name in LENGTH_BYTES_AT
    hevc = codec.name == "hevc"
    rows = []
    header = codec.extradata or b""
    for packet, problem in inspector.packets():
        if key := packet.is_keyframe:
            heartbeat()
        kind = first_slice(memoryview(packet), hevc, header) if sliced else Slice(key, True)
        stamp = packet.pts
        if problem or not kind or stamp is None or (key and packet.has_sidedata("new_extradata")):
            return None
        rows.append((stamp, packet.duration or 0, packet.is_discard, key, *kind))
    if not rows:
        return None
    stamps, durations, hidden, keys, entries, references, layers = np.array(rows, np.int64).T
    order = np.argsort(stamps, kind="stable")
    frames = order[hidden[order] == 0]
    displaced = np.abs(order - np.arange(len(order))).max()
    # At a join of stream copies, stamps may overlap. A decoder shows the earlier part first.
    parted = np.maximum.accumulate(stamps)[:-1] < np.minimum.accumulate(stamps[::-1])[-2::-1]
    sure = (
        len(frames)
        and keys[0] & entries[0]
        and stamps[frames[0]] >= stamps[0]  # frames shown before the first key frame may not decode
        and parted[keys[1:] > 0].all()
        and np.diff(stamps[order]).all()
        # True stamps reorder frames if, and only if, the stream has B-frames.
        and bool(displaced) == bool(codec.has_b_frames)
        and displaced <= REORDER_FRAMES + 1
    )
    if not sure:
        return None
    is_entry = (keys & entries) > 0
    is_reference = (references > 0) | (layers < layers.max())  # a higher layer may need any frame
    return PacketIndex(stamps, durations, is_entry, is_reference, hidden == 0, frames)
