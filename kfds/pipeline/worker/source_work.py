"""What each kind of job does with its open video."""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from kfds.common.arrays import Array
from kfds.errors import VideoError
from kfds.pipeline import spool
from kfds.pipeline.core.clip_inputs import ClipInputs, inputs_of
from kfds.pipeline.core.cuts import cut_for
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.tasks import Decode, Entry, Replay
from kfds.pipeline.messages import Built, Job, WorkerSetup, failure_of
from kfds.pipeline.worker import descriptor_cache
from kfds.pipeline.worker.encoding import SampleEncoder, sizing_of
from kfds.pipeline.worker.excerpts import Excerpts
from kfds.pipeline.worker.scan import Looking, Lost, Scan, Scanned, check_numbering, frames_at
from kfds.pipeline.worker.selecting import Selected, choose, clip_frames, looking_of, selected_as
from kfds.selection.method import Excerpt, Selection, View
from kfds.selection.selector import Selector
from kfds.store.formats import format_named
from kfds.store.row import Row
from kfds.video.reader import Video


class BegunSample(NamedTuple):
    entry: Entry  # of its task
    encoder: SampleEncoder
    ranges: list[spool.SpoolRange]


@dataclass
class SourceWork:
    setup: WorkerSetup
    hasher: PixelHasher
    job: Job
    video: Video
    sha256: str
    spool_file: IO[bytes]
    heartbeat: Callable[[], None]
    set_up_method: Callable[[], None]
    begun: list[BegunSample] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings, self.scratch = self.setup.settings, os.path.dirname(self.job.spool)
        self.cut = cut_for(self.settings, self.setup.keeps_tails)
        self.to_decode = {t.entry.key: t for t in self.job.tasks if isinstance(t, Decode)}
        self.built = {task.entry.key: Built([], []) for task in self.job.tasks}

    def build(self) -> dict[str, Built]:
        if self.setup.selector:
            self._select(self.setup.selector)
        for task in self.job.tasks:
            if isinstance(task, Replay):
                self._replay(task)
        self._encode_the_rest()
        for entry, encoder, ranges in self.begun:
            if encoder.problem:
                failure = failure_of(entry, encoder.problem, encoder.row.key)
                self.built[entry.key].failures.append(failure)
            else:
                self.built[entry.key].samples.append((encoder.row, ranges))
        return self.built

    def excerpts(self, max_bytes: int) -> list[Excerpt]:
        selector, excerpts = self.setup.selector, Excerpts(max_bytes)
        assert selector
        scan = self._scan(looking_of(selector, self.settings))
        for found in self._described(scan, selector):
            if isinstance(found, Scanned):
                task = self.to_decode[found.piece.clip.key]
                frames = clip_frames(scan, found, selector, self._inputs(task.entry, selector))
                excerpts.add(
                    self._row(task, selected_as(scan, found, frames, Selection([]))),
                    found.piece,
                    frames,
                )
        return excerpts.finish()

    def thumbnails(self, side: int) -> Array | None:
        looking = Looking(View(side, color=True), lambda: np.asarray, 32, self.settings.scan_fps)
        (found,) = self._scan(looking).pieces([task.clip for task in self.to_decode.values()])
        return found.descriptors if isinstance(found, Scanned) else None

    def _select(self, selector: Selector) -> None:
        holds_frames = format_named(self.settings.format).holds_frames
        scan = self._scan(looking_of(selector, self.settings), holds_frames)
        for found in self._described(scan, selector):
            task = self.to_decode[found.piece.clip.key]
            if isinstance(found, Lost):
                failure = failure_of(task.entry, found.reason, found.piece.key)
                self.built[task.entry.key].failures.append(failure)
                continue
            selected = choose(scan, found, selector, self._inputs(task.entry, selector))
            encoder = self._begin_sample(task.entry, self._row(task, selected))
            for frame in selected.take_keyframes():
                assert scan.converter
                encoder.add(scan.converter, frame)
                self.heartbeat()

    def _row(self, task: Decode, selected: Selected) -> Row:
        entry = task.entry.of_piece(self.cut, selected.piece.stretch.number)
        row = selected.row(entry, self.sha256, str(self.hasher.of(task, self.sha256)))
        return task.labelled(entry, row).written_into(row) if task.timeline else row

    def _replay(self, task: Replay) -> None:
        row = Row.unpacked(task.packed_row)
        if row.source_sha256 != self.sha256:
            raise VideoError("its SHA-256 is not the manifest's")
        check_numbering(self.video, row.frame_indices, row.timestamps)
        row.pixel_hash = task.pixel_hash
        self._begin_sample(task.entry, row)

    def _encode_the_rest(self) -> None:
        """The samples whose frames were not at hand."""
        late = [sample.encoder for sample in self.begun if sample.encoder.left]
        if not late:
            return
        wanted, sizing = [encoder.row.frame_indices for encoder in late], sizing_of(self.settings)
        was_scanned = bool(self.to_decode)
        with self.video.again() if was_scanned else nullcontext(self.video) as video:
            for number, converter, frame in frames_at(video, wanted, sizing, self.heartbeat):
                late[number].add(converter, frame)
                if late[number].problem and not any(encoder.left for encoder in late):
                    break

    def _scan(self, looking: Looking, hold: bool = False) -> Scan:
        return Scan(
            self.video,
            looking,
            self.cut,
            sizing_of(self.settings),
            hold,
            self.settings.keep_damaged,
            self.scratch,
            self.heartbeat,
        )

    def _described(self, scan: Scan, selector: Selector) -> Iterator[Scanned | Lost]:
        clips = [task.clip for task in self.to_decode.values()]
        if selector.method.caches_descriptors and self.setup.may_cache:
            seen = [self.hasher.of(task, self.sha256).seen for task in self.to_decode.values()]
            return descriptor_cache.pieces(scan, clips, seen, self.set_up_method)
        self.set_up_method()
        return scan.pieces(clips)

    def _inputs(self, entry: Entry, selector: Selector) -> ClipInputs:
        return inputs_of(entry, selector.method, self.setup.named_parts)

    def _begin_sample(self, entry: Entry, row: Row) -> SampleEncoder:
        ranges: list[spool.SpoolRange] = []
        write = partial(spool.append, self.spool_file, ranges)
        encoder = SampleEncoder(row, self.settings, write, self.scratch)
        self.begun.append(BegunSample(entry, encoder, ranges))
        return encoder
