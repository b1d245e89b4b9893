"""What each kind of job does with its open video."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from kfds.common.arrays import centres
from kfds.errors import VideoError
from kfds.pipeline import spool
from kfds.pipeline.core.clip_inputs import inputs_of
from kfds.pipeline.core.cuts import cut_for
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.tasks import Decode, Entry, Replay
from kfds.pipeline.messages import Built, Glimpse, Job, WorkerSetup, failure_of
from kfds.pipeline.worker import descriptor_cache
from kfds.pipeline.worker.encoding import SampleEncoder, sizing_of
from kfds.pipeline.worker.excerpts import Excerpts
from kfds.pipeline.worker.keyframes import Wanted, check_numbering, frames_at
from kfds.pipeline.worker.open_piece import Looking
from kfds.pipeline.worker.scan import Lost, Scan, Scanned
from kfds.pipeline.worker.selecting import Candidate, Selected, looking_of
from kfds.selection.method import Excerpt, Selection, View
from kfds.store.formats import format_named
from kfds.store.row import Row
from kfds.video.reader import Video

GLIMPSE_FRAMES = 8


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
            self._select()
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
        excerpts = Excerpts(max_bytes)
        for task, found in self._candidates(hold=False):
            if isinstance(found, Candidate) and len(found.places):
                row = self._row(task, Selected(found, Selection([])))
                excerpts.add(row, found.piece, found.frames)
        return excerpts.finish()

    def glimpse(self, side: int) -> Glimpse | None:
        looking = Looking(View(side, color=True), lambda: np.asarray, 32, self.settings.scan_fps)
        (found,) = self._scan(looking).pieces([task.clip for task in self.to_decode.values()])
        if isinstance(found, Lost):
            return None
        assert found.measured and found.converter
        count, seconds = len(found.descriptors), found.piece.shown_until
        if not found.piece.cut_short:  # so the video may go on, and others may only open like it
            seconds = self.video.stated_seconds or seconds
        thumbnails = found.descriptors[centres(count, min(count, GLIMPSE_FRAMES))]
        signature = found.measured.signature.tobytes()
        return Glimpse(
            thumbnails, signature, seconds, found.converter.pixels, bool(found.piece.damage)
        )

    def _select(self) -> None:
        for task, found in self._candidates(format_named(self.settings.format).holds_frames):
            if isinstance(found, Lost):
                failure = failure_of(task.entry, found.reason, found.piece.key)
                self.built[task.entry.key].failures.append(failure)
                continue
            selected = found.choose()
            encoder = self._begin_sample(task.entry, self._row(task, selected))
            for frame in selected.keyframes_at_hand():
                assert selected.converter
                encoder.add(selected.converter, frame)
                self.heartbeat()

    def _candidates(self, hold: bool) -> Iterator[tuple[Decode, Candidate | Lost]]:
        """Clips that differ only in what their method is told are scanned as one."""
        selector = self.setup.selector
        assert selector
        scan, alike = self._scan(looking_of(selector, self.settings), hold), defaultdict(list)
        for task in self.to_decode.values():
            alike[self.hasher.of(task, self.sha256).seen].append(task)
        clips = {seen: tasks[0].clip for seen, tasks in alike.items()}
        tasks_of = {tasks[0].clip.key: tasks for tasks in alike.values()}
        is_cached = selector.method.caches_descriptors and self.setup.may_cache
        if selector.method.chooses_with_network or not is_cached:
            self.set_up_method()
        if is_cached:
            pieces = descriptor_cache.pieces(scan, clips, self.set_up_method)
        else:
            pieces = scan.pieces(list(clips.values()))
        for found in pieces:
            for task in tasks_of[found.piece.clip.key]:
                key = self.cut.key(task.clip.key, found.piece.stretch.number)
                piece = replace(found.piece, key=key)
                if isinstance(found, Lost):
                    yield task, found._replace(piece=piece)
                else:
                    inputs = inputs_of(task.entry, selector.method, self.setup.named_parts)
                    yield task, Candidate(scan, found._replace(piece=piece), selector, inputs)
            if isinstance(found, Scanned):
                found.held.clear()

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
        wanted = [Wanted(encoder.row.frame_indices, encoder.row.region) for encoder in late]
        sizing, was_scanned = sizing_of(self.settings), bool(self.to_decode)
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

    def _begin_sample(self, entry: Entry, row: Row) -> SampleEncoder:
        ranges: list[spool.SpoolRange] = []
        write = partial(spool.append, self.spool_file, ranges)
        encoder = SampleEncoder(row, self.settings, write, self.scratch)
        self.begun.append(BegunSample(entry, encoder, ranges))
        return encoder
