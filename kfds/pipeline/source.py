"""One video file, read in this process, whose faults are reported with its name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kfds.clips.clip import WHOLE, Clip, Footage, Span
from kfds.clips.keys import make_key
from kfds.common import extras
from kfds.common.threads import available_cores
from kfds.disk import footage, identity, locations
from kfds.disk.remote_file import RemoteFile
from kfds.errors import VideoError, storage_errors
from kfds.options.building import DecodingOptions
from kfds.pipeline.core.clip_inputs import ClipInputs
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.worker.scan import HOLD_BYTES, Lost, Scan, Sizing, check_numbering, frames_at
from kfds.pipeline.worker.selecting import Selected, choose, looking_of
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
    selected: Selected
    row: Row
    at_hand: list[Keyframe]  # all of its keyframes, or none


def select_piece(scan: Scan, clip: Clip, selector: Selector, inputs: ClipInputs) -> Selected:
    """For a clip that is not cut."""
    (scanned,) = scan.pieces([clip])
    if isinstance(scanned, Lost):
        raise VideoError(scanned.reason)
    selected = choose(scan, scanned, selector, inputs)
    if not selected.selection.indices:
        raise VideoError(f"{selector.name} drops it: {selected.note}")
    return selected


@dataclass(frozen=True)
class Source:
    path: str
    decoding: DecodingOptions
    sizing: Sizing

    def select(
        self,
        selector: Selector,
        span: Span = WHOLE,
        key: str | None = None,
        part: int = 0,
        hold: bool = False,
    ) -> Found:
        """`hold` keeps frames while the method looks at them, for a caller that will want them."""
        clip = Clip(key or make_key(os.path.basename(self.path)), Footage(self.path, span=span))
        selector.check_snap(self.decoding)
        looking = looking_of(selector, self.decoding)

        def work(video: Video) -> Found:
            # Without an index, a blind method's frames would cost a second whole pass.
            holds = hold or (video.timeline is None and looking.view is None)
            keep_damaged = self.decoding.keep_damaged
            scan = Scan(video, looking, sizing=self.sizing, hold=holds, keep_damaged=keep_damaged)
            selected = select_piece(scan, clip, selector, ClipInputs(part))
            if any(selected.size) and scan.converter:
                at_hand = [(scan.converter, frame) for frame in selected.take_keyframes()]
            else:
                at_hand = self._decode_now(video, selected.frame_indices)
            return Found(selected, selected.row(Decode.of(clip).entry), at_hand)

        with self._named_errors():
            path = locations.resolve(self.path)
            if locations.is_remote(path) and identity.is_large(path):
                remote = RemoteFile(path, locations.stamp(path).size)
                if found := self._file_at(path).read_by_ranges(remote, work):
                    return found
            return self._file.read(work)

    def keyframes(self, found: Found) -> Iterator[Keyframe]:
        return (
            iter(found.at_hand)
            if found.at_hand
            else self.frames(found.row.frame_indices, found.row.timestamps)
        )

    def frames(self, indices: Sequence[int], times: Sequence[float]) -> Iterator[Keyframe]:
        given = 0
        with self._named_errors():
            with suppress(Inexact), self._file.open() as video:
                check_numbering(video, indices, times)
                for keyframe in self._frames(video, indices):
                    given += 1
                    yield keyframe
                return
            with self._file.open_in_order() as video:
                yield from self._frames(video, indices[given:])

    def sha256(self, may_sample: bool) -> str:
        try:
            with self._named_errors():
                return identity.sha256(locations.resolve(self.path), may_sample)
        except OSError as error:
            raise VideoError(f"{self.path}: {error.strerror or 'not found'}.") from error

    def _frames(self, video: Video, indices: Sequence[int]) -> Iterator[Keyframe]:
        for _, converter, frame in frames_at(video, [indices], self.sizing):
            yield converter, frame

    def _decode_now(self, video: Video, indices: list[int]) -> list[Keyframe]:
        """No frame is named that has not been seen to decode. They are kept if they fit."""
        kept, room = [], HOLD_BYTES
        for converter, frame in self._frames(video, indices):
            kept.append((converter, frame))
            if (room := room - size_in_memory(frame)) < 0:
                kept.clear()
        return kept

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
