"""One video file, read in this process, whose faults are reported with its name."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from kfds.clips.clip import WHOLE, Clip, Footage, Span
from kfds.clips.keys import make_key
from kfds.common import extras
from kfds.common.region import Region
from kfds.common.threads import available_cores
from kfds.disk import footage, identity, locations
from kfds.disk.remote_file import RemoteFile
from kfds.errors import VideoError, storage_errors
from kfds.options.building import DecodingOptions
from kfds.pipeline.core.clip_inputs import ClipInputs
from kfds.pipeline.core.cuts import Cut, Shots
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.worker import descriptor_cache
from kfds.pipeline.worker.keyframes import Sizing, Wanted, check_numbering, frames_at
from kfds.pipeline.worker.scan import HOLD_BYTES, Lost, Scan, Scanned
from kfds.pipeline.worker.selecting import Candidate, Selected, looking_of
from kfds.selection.selector import Selector
from kfds.store.row import Row
from kfds.video.converter import FrameConverter
from kfds.video.index import Inexact
from kfds.video.moments import Frame
from kfds.video.opening import VideoFile
from kfds.video.planes import size_in_memory
from kfds.video.reader import CodecError, Video

Keyframe = tuple[FrameConverter, Frame]


class Found(NamedTuple):
    pieces: list[Selected]  # dropped ones too
    rows: list[Row]  # of the others
    at_hand: dict[int, Keyframe]  # some of their keyframes, by number

    @property
    def times(self) -> dict[int, float]:
        """Of each keyframe, by its number."""
        pairs = (zip(row.frame_indices, row.timestamps, strict=True) for row in self.rows)
        return dict(sorted(chain(*pairs)))


def select_pieces(
    pieces: Iterable[Scanned | Lost], scan: Scan, selector: Selector, inputs: ClipInputs
) -> Found:
    """Of one clip. It is an error if any is lost, or if all are dropped."""
    found, room = Found([], [], {}), HOLD_BYTES
    for scanned in pieces:
        if isinstance(scanned, Lost):
            raise VideoError(scanned.reason)
        found.pieces.append(selected := Candidate(scan, scanned, selector, inputs).choose())
        if selected.frame_indices:
            found.rows.append(selected.row(Decode.of(scanned.piece.clip).entry))
        for index, frame in zip(selected.frame_indices, selected.keyframes_at_hand(), strict=False):
            if selected.converter and (room := room - size_in_memory(frame)) >= 0:
                found.at_hand[index] = selected.converter, frame
        scanned.held.clear()
    if not found.rows:
        raise VideoError(f"it is dropped: {found.pieces[0].note}")
    return found


@dataclass(frozen=True)
class Source:
    path: str
    decoding: DecodingOptions
    sizing: Sizing
    cut: Cut = field(default_factory=Cut)

    def select(
        self,
        selector: Selector,
        span: Span = WHOLE,
        key: str | None = None,
        part: int = 0,
        hold: bool = False,
        cache: bool = False,
    ) -> Found:
        """`hold` keeps frames while the method looks at them, for a caller that will want them.

        `cache` keeps costly descriptors on disk, for a caller that may ask again.
        """
        clip = Clip(key or make_key(os.path.basename(self.path)), Footage(self.path, span=span))
        selector.check_snap(self.decoding, isinstance(self.cut, Shots))
        looking = looking_of(selector, self.decoding)

        def work(video: Video) -> Found:
            keep_damaged = self.decoding.keep_damaged
            # Without an index, a blind method's frames would cost a second whole pass.
            holds = hold or (video.timeline is None and looking.view is None)
            scan = Scan(video, looking, self.cut, self.sizing, holds, keep_damaged)
            if cache and selector.method.caches_descriptors:
                pieces = descriptor_cache.pieces(scan, {self._seen(selector): clip}, lambda: None)
            else:
                pieces = scan.pieces([clip])
            found = select_pieces(pieces, scan, selector, ClipInputs(part))
            if not all(row.width for row in found.rows):
                self._decode_now(video, found)
            return found

        with self._named_errors():
            path = locations.resolve(self.path)
            if locations.is_remote(path) and (size := identity.size_if_large(path)) is not None:
                remote = RemoteFile(path, size)
                if found := self._file_at(path).read_by_ranges(remote, work):
                    return found
            return self._file.read(work)

    def keyframes(self, found: Found) -> Iterator[Keyframe]:
        missing = {index: time for index, time in found.times.items() if index not in found.at_hand}
        decoded = self.frames([*missing], [*missing.values()], found.rows[0].region)
        return (found.at_hand.get(index) or next(decoded) for index in found.times)

    def frames(
        self, indices: Sequence[int], times: Sequence[float], region: Region | None
    ) -> Iterator[Keyframe]:
        given = 0
        with self._named_errors():
            with suppress(Inexact), self._file.open() as video:
                check_numbering(video, indices, times)
                for keyframe in self._frames(video, Wanted(indices, region)):
                    given += 1
                    yield keyframe
                return
            with self._file.open_in_order() as video:
                yield from self._frames(video, Wanted(indices[given:], region))

    def sha256(self, may_sample: bool) -> str:
        try:
            with self._named_errors():
                return identity.sha256(locations.resolve(self.path), may_sample)
        except OSError as error:
            raise VideoError(f"{self.path}: {error.strerror or 'not found'}.") from error

    def _seen(self, selector: Selector) -> str:
        """All that descriptors depend on. The file counts by its stamp, which is quick to read."""
        path, params = locations.resolve(self.path), selector.describing_params(selector.params)
        decoding = self.decoding.values(DecodingOptions)
        return repr((path, footage.stamp(path), decoding, vars(self.cut), selector.name, params))

    def _frames(self, video: Video, wanted: Wanted) -> Iterator[Keyframe]:
        for _, converter, frame in frames_at(video, [wanted], self.sizing):
            yield converter, frame

    def _decode_now(self, video: Video, found: Found) -> None:
        """No frame is named that has not been seen to decode. Those that fit are kept."""
        indices, room = [*found.times], HOLD_BYTES
        keyframes = self._frames(video, Wanted(indices, found.rows[0].region))
        for index, (converter, frame) in zip(indices, keyframes, strict=True):
            if (room := room - size_in_memory(frame)) >= 0:
                found.at_hand[index] = converter, frame

    @cached_property
    def _file(self) -> VideoFile:
        extras.require(self.decoding.decoder)
        path = locations.resolve(self.path)
        if locations.is_remote(path) and not footage.is_frame_folder(path):
            import fsspec

            with storage_errors():
                path = fsspec.open_local(f"simplecache::{path}")
        return self._file_at(path)

    def _file_at(self, path: str) -> VideoFile:
        return VideoFile(
            path, self.decoding.decoder, cores=available_cores(), fps=self.decoding.source_fps
        )

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (VideoError, CodecError, FileNotFoundError) as error:
            raise VideoError(f"{self.path}: {error}.") from error
