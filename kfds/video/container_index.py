"""The index of a large MP4 or MOV file, from its container. Only needed packets are ever read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import av
import numpy as np

from kfds.common.arrays import Array
from kfds.disk import mp4
from kfds.disk.remote_file import BLOCK_BYTES, Readable, RemoteFile, open_readable
from kfds.video.damage import Inspector
from kfds.video.decoding import REORDER_FRAMES
from kfds.video.index import Inexact, PacketIndex, references_among, showing_order, slice_reader
from kfds.video.nal import Slice


@dataclass(frozen=True)
class ContainerIndex(PacketIndex):
    """It takes every key frame for an entry, until that has been read."""

    path: Readable
    track: mp4.Track
    slice_of: Callable[[bytes | memoryview, bool], Slice | None]
    heartbeat: Callable[[], None]

    def fetch(self, frames: Array) -> None:
        if len(frames):
            runs = ((first, packets[-1]) for first, packets in self.runs_for(frames))
            _fetch(self.path, self.track, runs)

    def referred_to(self, first: int, last: int) -> Array:
        _fetch(self.path, self.track, [(first, last)])
        columns = self.track.places, self.track.sizes, self.track.keys
        packets = zip(*(column[first : last + 1].tolist() for column in columns), strict=True)
        slices = []
        with open_readable(self.path) as file:
            for place, size, is_key in packets:
                if is_key:
                    self.heartbeat()
                file.seek(place)
                found = self.slice_of(file.read(size), is_key)
                if found is None:
                    raise Inexact
                slices.append(found)
        if not slices[0].entry:
            raise Inexact
        _, references, layers = np.array(slices, np.int64).T
        return references_among(references, layers)


def container_index(inspector: Inspector, heartbeat: Callable[[], None]) -> ContainerIndex | None:
    """None if there is any doubt."""
    stream, size = inspector.stream, inspector.file_size
    with open_readable(inspector.path) as file:
        track = mp4.plain_track(mp4.read_index_box(file, size) or b"", stream.index)
    if track is None or not _is_as_ffmpeg_reads(track, stream):
        return None
    if not track.sizes.all() or (track.places + track.sizes).max() > size:
        return None
    try:
        return _checked_at_both_ends(inspector, track, heartbeat)
    except (av.FFmpegError, Inexact):
        return None


def _fetch(file: Readable, track: mp4.Track, runs: Iterable[tuple[int, int]]) -> None:
    """Each run is its first and last packet. FFmpeg reads a block further."""
    if isinstance(file, RemoteFile):
        start, size = track.places.item, track.sizes.item
        file.fetch((start(first), start(last) + size(last) + BLOCK_BYTES) for first, last in runs)
        if file.has_failed:
            raise Inexact


def _is_as_ffmpeg_reads(track: mp4.Track, stream: av.VideoStream) -> bool:
    """FFmpeg leaves out packets far outside an edit, and mends odd durations."""
    entries = stream.index_entries
    if not 0 < len(entries) == len(track.sizes):
        return False
    first, last = entries[0], entries[len(entries) - 1]
    found = first.pos, last.pos, last.timestamp - first.timestamp
    return bool(found == (track.places[0], track.places[-1], track.decoding_stamps[-1]))


def _checked_at_both_ends(
    inspector: Inspector, track: mp4.Track, heartbeat: Callable[[], None]
) -> ContainerIndex | None:
    """The first packet shows how far the stamps are moved, and the last ones how the file ends."""
    container, stream = inspector.container, inspector.stream
    first_stamp = next(container.demux(stream)).pts
    if first_stamp is None:
        return None
    stamps, shown = track.stamps + (first_stamp - track.stamps[0]), _shown(stream)
    frames = showing_order(stamps, track.keys, shown, stream.codec_context)
    if frames is None:
        return None
    last_shown, last_key = stamps.item(frames[-1]), int(np.flatnonzero(track.keys)[-1])
    _fetch(inspector.path, track, [(last_key, len(stamps) - 1)])
    container.seek(last_shown, stream=stream)
    tail = (packet for packet in container.demux(stream) if packet.pts == last_shown)
    if (last := next(tail, None)) is None:
        return None
    slice_of = slice_reader(stream.codec_context)
    known = stamps, last.duration or 0, track.keys, shown, frames
    index = ContainerIndex(*known, inspector.path, track, slice_of, heartbeat)
    index.referred_to(last_key, len(stamps) - 1)  # a download that broke off may end in zeros
    return index


def _shown(stream: av.VideoStream) -> Array:
    """One edit hides packets only at the two ends."""
    entries = stream.index_entries
    shown = np.ones(len(entries), bool)
    for packets in range(len(shown)), reversed(range(len(shown))):
        since_hidden = 0
        for packet in packets:
            shown[packet] = not entries[packet].is_discard
            since_hidden = since_hidden + 1 if shown[packet] else 0
            if since_hidden > REORDER_FRAMES:
                break
    return shown
