"""One source, from its file to encoded samples. Runs in a worker."""

import hashlib
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from kfds.clips.clip import Clip
from kfds.disk import footage, locations
from kfds.errors import BuildError, KfdsError, VideoError
from kfds.pipeline import spool
from kfds.pipeline.messages import Outcome, SourceJob, WorkerSetup
from kfds.pipeline.worker.descriptor_cache import DescriptorCache
from kfds.pipeline.worker.encoding import SampleEncoder
from kfds.pipeline.worker.excerpts import Excerpts
from kfds.pipeline.worker.scan import Scan, check_numbering, frames_at
from kfds.pipeline.worker.selected import ClipFailure, DescribedClip
from kfds.selection.selector import Selector
from kfds.store.formats import format_named
from kfds.store.header import Failure
from kfds.store.row import Row
from kfds.video.opening import VideoFile
from kfds.video.reader import CodecError, Video

DAMAGED_NOW = "the file has changed, and is now damaged"


def process_source(
    setup: WorkerSetup,
    job: SourceJob,
    heartbeat: Callable[[], None],
    set_up_method: Callable[[], None] = lambda: None,
    fetched: Callable[[], None] = lambda: None,
) -> Outcome:
    """Only what is wrong with the source fails its clips. Any other error stops the build."""
    started, stamp = time.perf_counter(), footage.stamp(job.location)
    try:
        with _local_copy(job, heartbeat) as (path, sha256), spool.open_spool(job.spool) as file:
            fetched()

            def work(video: Video) -> Outcome:
                file.seek(0)
                outcome = Outcome(stamp)
                return SourceWork(
                    setup, job, heartbeat, set_up_method, video, sha256, file, outcome
                ).run()

            decoder = setup.settings.decoder
            fps = job.clips[0].source_fps or setup.settings.source_fps
            outcome = VideoFile(path, decoder, setup.max_pixels, job.cores, heartbeat, fps).read(
                work
            )
        if footage.stamp(job.location) != stamp:
            raise VideoError("the file changed while it was being read")
    except (VideoError, CodecError) as error:
        outcome = Outcome.failed(job, stamp, getattr(error, "strerror", None) or str(error))
    except (OSError, KfdsError):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise BuildError(
            f"A worker raised {type(error).__name__}: {error} ({os.path.basename(place.filename)}, "
            f"line {place.lineno}) while it built {job.location}. That is a fault of kfds or of "
            "this machine, so no clip has been failed for it. The same command continues."
        ) from error
    outcome.seconds = time.perf_counter() - started
    return outcome


class Sample(NamedTuple):
    clip: Clip
    encoder: SampleEncoder
    extents: list[spool.Extent]


@dataclass
class SourceWork:
    setup: WorkerSetup
    job: SourceJob
    heartbeat: Callable[[], None]
    set_up_method: Callable[[], None]
    video: Video
    sha256: str
    spool_file: IO[bytes]
    outcome: Outcome
    samples: list[Sample] = field(default_factory=list)

    def run(self) -> Outcome:
        self.scratch = os.path.dirname(self.job.spool)
        self.format = format_named(self.setup.settings.format)
        if self.setup.selector is None:
            self._replay()
        elif self.job.excerpt_bytes:
            self._take_excerpts(self.setup.selector)
        else:
            self._select(self.setup.selector)
        self._encode_the_rest(fresh=self.setup.selector is None)
        order = {clip.key: number for number, clip in enumerate(self.job.clips)}
        self.samples.sort(key=lambda sample: order[sample.clip.key])
        for clip, encoder, _ in self.samples:
            if encoder.problem:
                self._fail(clip, encoder.row.key, encoder.problem)
        withheld = self._worse_than_stored()
        failures = [f for f in self.outcome.failures if f.planned_key not in withheld]
        self.outcome.failures = [*failures, *withheld.values()]
        self.outcome.samples = [
            (encoder.row, extents)
            for clip, encoder, extents in self.samples
            if not encoder.problem and clip.key not in withheld
        ]
        return self.outcome

    def _worse_than_stored(self) -> dict[str, Failure]:
        """The clips of which damage would cost a stored sample. Each fails as a whole."""
        built = {s.encoder.row.key: s.encoder.row for s in self.samples if not s.encoder.problem}
        reasons = {s.clip.key: DAMAGED_NOW for s in self.samples if s.encoder.row.damaged}
        reasons |= {failure.planned_key: failure.reason for failure in self.outcome.failures}

        def is_lost(stored: Clip) -> bool:
            row = built.get(stored.key)
            return row is None or (row.damaged and not Row.unpacked(stored.replay).damaged)

        return {
            clip.key: Failure(clip.source, clip.key, reasons[clip.key])
            for clip in self.job.clips
            if clip.key in reasons and any(map(is_lost, clip.fallback))
        }

    def _replay(self) -> None:
        for clip in self.job.clips:
            row = Row.unpacked(clip.replay)
            if row.source_sha256 != self.sha256:
                raise VideoError("its SHA-256 is not the manifest's")
            check_numbering(self.video, row.frame_indices, row.timestamps)
            self._begin_sample(clip, row)

    def _take_excerpts(self, selector: Selector) -> None:
        excerpts = Excerpts(self.job.excerpt_bytes)
        for found in self._described(self._scan(selector, hold=False)):
            if not isinstance(found, ClipFailure):
                excerpts.add(found.piece, found.frames)
        self.outcome.excerpts = excerpts.finish()

    def _select(self, selector: Selector) -> None:
        scan = self._scan(selector, hold=self.format.holds_frames)
        for described in self._described(scan):
            if isinstance(described, ClipFailure):
                self._fail(described.piece.clip, described.piece.key, described.reason)
                continue
            found = scan.select(described)
            encoder = self._begin_sample(found.piece.clip, found.row(self.sha256))
            for frame in found.take_keyframes():
                assert scan.converter
                encoder.add(scan.converter, frame)
                self.heartbeat()

    def _encode_the_rest(self, fresh: bool) -> None:
        """The samples whose frames were not at hand. `fresh`: the video has not been read yet."""
        late = [sample.encoder for sample in self.samples if sample.encoder.left]
        if not late:
            return
        wanted = [encoder.row.frame_indices for encoder in late]
        side, even = self.setup.settings.max_side, self.format.even_sides
        with nullcontext(self.video) if fresh else self.video.again() as video:
            for number, converter, frame in frames_at(video, wanted, side, even, self.heartbeat):
                late[number].add(converter, frame)
                if late[number].problem and not any(encoder.left for encoder in late):
                    break

    def _described(self, scan: Scan) -> Iterator[DescribedClip | ClipFailure]:
        clips, cache = self.job.clips, None
        if scan.selector.method.caches_descriptors and not self.setup.dry_run:
            cache = DescriptorCache(self.sha256, clips, self.setup.settings, self.video)
            scan.known = cache.load()
        if scan.known:
            return scan.describe(clips)
        self.set_up_method()
        return cache.keeping(scan.describe(clips)) if cache else scan.describe(clips)

    def _scan(self, selector: Selector, hold: bool) -> Scan:
        settings = self.setup.settings
        return Scan(
            self.video,
            selector,
            settings,
            size=settings.max_side,
            even=self.format.even_sides,
            hold=hold,
            clip_seconds=settings.clip_seconds,
            scratch=self.scratch,
            heartbeat=self.heartbeat,
        )

    def _fail(self, clip: Clip, key: str, reason: str) -> None:
        piece_of = "" if key == clip.key else clip.key
        self.outcome.failures.append(Failure(clip.source, key, reason, piece_of))

    def _begin_sample(self, clip: Clip, row: Row) -> SampleEncoder:
        extents: list[spool.Extent] = []
        write = partial(spool.append, self.spool_file, extents)
        encoder = SampleEncoder(row, self.setup.settings, write, self.scratch)
        self.samples.append(Sample(clip, encoder, extents))
        return encoder


@contextmanager
def _local_copy(job: SourceJob, heartbeat: Callable[[], None]) -> Iterator[tuple[str, str]]:
    """A local path with the source's bytes, and their SHA-256. Images stay where they are."""
    digest = hashlib.sha256()
    with ExitStack() as stack:
        path = job.location
        if locations.is_remote(job.location) and not footage.is_frame_folder(job.location):
            path = f"{job.spool}-source{os.path.splitext(job.location)[1]}"
            stack.callback(Path(path).unlink, missing_ok=True)
        with nullcontext() if path == job.location else open(path, "wb") as copy:
            for block in _source_blocks(job.location):
                digest.update(block)
                heartbeat()
                if copy:
                    copy.write(block)
        yield path, digest.hexdigest()


def _source_blocks(location: str) -> Iterator[bytes]:
    try:
        for file in footage.files_of(location):
            yield from locations.blocks(file)
    except (KfdsError, MemoryError):
        raise
    except Exception as error:  # each file system has errors of its own
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise VideoError(f"the file cannot be read ({reason})") from error
