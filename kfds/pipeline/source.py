"""One source, from its file to encoded samples. Runs in a worker."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import IO

import msgspec

from kfds import locations
from kfds.errors import MethodError, VideoError
from kfds.pipeline import spool
from kfds.pipeline.encoding import Encoder
from kfds.pipeline.excerpts import Excerpts
from kfds.pipeline.jobs import Job, Outcome, Task
from kfds.pipeline.scan import Lost, Scan, decode_again
from kfds.selection.registry import Selector
from kfds.sources.clip import Clip
from kfds.store.header import Failure
from kfds.store.row import Row
from kfds.video.reader import CodecError, Video, open_video


def run_source(task: Task, job: Job, tick: Callable[[], None]) -> Outcome:
    """Whatever is wrong with the source fails its clips. A write error is not the source's."""
    stamp = locations.stamp(job.location)
    outcome = Outcome(stamp)
    try:
        with _local_copy(job, tick) as (path, sha256), spool.open_spool(job.spool) as file:
            SourceRun(task, job, tick, path, sha256, file, outcome).run()
        if locations.stamp(job.location) != stamp:
            raise VideoError("the file changed while it was being read")
    except (VideoError, CodecError) as error:
        return Outcome.failed(job, stamp, getattr(error, "strerror", None) or str(error))
    except (OSError, MethodError):
        raise
    except Exception as error:
        return Outcome.failed(job, stamp, f"{type(error).__name__}: {error}")
    return outcome


@dataclass
class SourceRun:
    task: Task
    job: Job
    tick: Callable[[], None]
    path: str
    sha256: str
    spool_file: IO[bytes]
    outcome: Outcome

    def run(self) -> None:
        settings = self.task.settings
        self.encoders: list[tuple[Clip, Encoder]] = []
        if self.task.selector is None:
            for clip in self.job.clips:
                row = msgspec.msgpack.decode(clip.replay or b"", type=Row)
                if row.source_sha256 != self.sha256:
                    raise VideoError("its SHA-256 is not the manifest's")
                self._encoder(clip, row)
        else:
            self._scan(self.task.selector)
        late = [encoder for _, encoder in self.encoders if not encoder.done]
        wanted = [encoder.row.frame_indices for encoder in late]
        even = settings.format == "mp4"
        for number, painter, frame in decode_again(
            self._open, wanted, settings.size, even, self.tick
        ):
            late[number].add(painter, frame)
            if late[number].problem and all(encoder.done for encoder in late):
                break
        order = {clip.key: number for number, clip in enumerate(self.job.clips)}
        for clip, encoder in sorted(self.encoders, key=lambda pair: order[pair[0].key]):
            if encoder.problem:
                self._fail(clip, encoder.row.key, encoder.problem)
            else:
                self.outcome.samples.append((encoder.row, encoder.extents))

    def _open(self) -> Video:
        return open_video(self.path, self.task.settings.decoder, self.task.max_pixels)

    def _fail(self, clip: Clip, key: str, reason: str) -> None:
        piece_of = "" if key == clip.key else clip.key
        self.outcome.failures.append(Failure(clip.source, key, reason, piece_of))

    def _encoder(self, clip: Clip, row: Row) -> Encoder:
        scratch = os.path.dirname(self.job.spool)
        self.encoders.append((clip, Encoder(row, self.task.settings, self.spool_file, scratch)))
        return self.encoders[-1][1]

    def _scan(self, selector: Selector) -> None:
        settings = self.task.settings
        scan = Scan(
            selector,
            size=settings.size,
            even=settings.format == "mp4",
            hold=settings.format != "none" and not self.job.thumbnails,
            clip_seconds=settings.clip_seconds,
            keep_damaged=settings.keep_damaged,
            scratch=os.path.dirname(self.job.spool),
            tick=self.tick,
        )
        excerpts = Excerpts(self.job.thumbnails)
        with self._open() as video:
            for cut in scan.run(video, self.job.clips):
                if isinstance(cut, Lost):
                    self._fail(cut.piece.clip, cut.piece.key, cut.reason)
                elif self.job.thumbnails:
                    excerpts.add(cut.footage)
                else:
                    encoder = self._encoder(cut.piece.clip, cut.row(self.sha256))
                    for frame in cut.keyframes or ():
                        encoder.add(scan.painter, frame)
                        self.tick()
                    cut.keyframes = None
        self.outcome.excerpts = excerpts.finish()


@contextmanager
def _local_copy(job: Job, tick: Callable[[], None]) -> Iterator[tuple[str, str]]:
    """A local path with the source's bytes, and their SHA-256."""
    digest = hashlib.sha256()
    with ExitStack() as stack:
        copy = None
        if locations.is_remote(job.location):
            folder, suffix = os.path.dirname(job.spool), os.path.splitext(job.location)[1]
            copy = stack.enter_context(NamedTemporaryFile(dir=folder, suffix=suffix))
        for block in _source_blocks(job.location):
            digest.update(block)
            tick()
            if copy:
                copy.write(block)
                copy.flush()
        yield copy.name if copy else job.location, digest.hexdigest()


def _source_blocks(location: str) -> Iterator[bytes]:
    try:
        yield from locations.blocks(location)
    except Exception as error:  # each file system has errors of its own
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise VideoError(f"the file cannot be read ({reason})") from error
