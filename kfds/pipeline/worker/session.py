"""A worker's life: it is set up, and then opens one source after another."""

import os
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from kfds.disk import footage, identity, locations, mp4
from kfds.disk.remote_file import RemoteFile
from kfds.errors import BuildError, KfdsError, VideoError
from kfds.pipeline import spool
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.tasks import Replay
from kfds.pipeline.messages import ExcerptJob, GlimpseJob, Job, Outcome, WorkerSetup
from kfds.pipeline.worker.source_work import SourceWork
from kfds.selection.method import Method
from kfds.store.row import Row
from kfds.video.opening import VideoFile
from kfds.video.reader import CodecError, Video


class Session:
    """One that runs in another process overrides the three signs of life."""

    def __init__(self) -> None:
        self.ready_methods: dict[str, Method] = {}

    def heartbeat(self) -> None:
        pass

    def fetched(self) -> None:
        """A source at a URL has arrived."""

    def setting_up(self) -> None:
        """The method is being set up, which may take any time."""

    def set_up(self, setup: WorkerSetup) -> None:
        if selector := setup.selector:
            # A second setup only adds what was fitted to the same method.
            self.method_identity = f"{selector.name} {selector.params} {setup.device}"
            method = self.ready_methods.get(self.method_identity, selector.method)
            setup = replace(setup, selector=replace(selector, method=method))
        self.setup = setup
        self.hasher = PixelHasher(setup.settings, setup.selector, setup.named_parts)

    def run(self, job: Job) -> Outcome:
        """Only what is wrong with the source fails its clips. Any other error stops the build."""
        started, stamp = time.perf_counter(), footage.stamp(job.location)
        try:
            outcome = self._read(job, stamp)
            if footage.stamp(job.location) != stamp:
                raise VideoError("the file changed while it was being read")
        except VideoError as error:
            reason = error.without_names if self.setup.settings.anonymize else str(error)
            outcome = Outcome.failed(job, stamp, reason)
        except CodecError as error:
            outcome = Outcome.failed(job, stamp, error.strerror or str(error))
        except (OSError, KfdsError):
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise BuildError(
                f"A worker raised {type(error).__name__}: {error} "
                f"({os.path.basename(place.filename)}, line {place.lineno}) while it built "
                f"{job.location}. That is a fault of kfds or of this machine, so no clip has been "
                "failed for it. The same command continues."
            ) from error
        outcome.seconds = time.perf_counter() - started
        return outcome

    def _read(self, job: Job, stamp: locations.Stamp) -> Outcome:
        setup = self.setup

        def work(sha256: str, video: Video) -> Outcome:
            file.seek(0)
            source = SourceWork(
                setup, self.hasher, job, video, sha256, file, self.heartbeat, self._set_up_method
            )
            match job:
                case ExcerptJob():
                    return Outcome(stamp, excerpts=source.excerpts(job.max_bytes))
                case GlimpseJob():
                    return Outcome(stamp, glimpse=source.glimpse(job.side))
                case _:
                    return Outcome(stamp, source.build())

        fps = job.tasks[0].source_fps or setup.settings.source_fps
        location, decoder = job.location, setup.settings.decoder
        video_file = VideoFile(location, decoder, setup.max_pixels, job.cores, self.heartbeat, fps)
        is_large_url = locations.is_remote(location) and stamp.size >= mp4.LARGE_BYTES
        with spool.open_spool(job.spool) as file:
            remote = RemoteFile(location, stamp.size, self.heartbeat)
            sampled = is_large_url and self._may_sample(job) and identity.sampled_sha256(remote)
            if sampled and (outcome := video_file.read_by_ranges(remote, partial(work, sampled))):
                return outcome
            remote.blocks.clear()
            with self._local_copy(job) as (path, sha256):
                return replace(video_file, path=path).read(partial(work, sha256))

    def _set_up_method(self) -> None:
        assert self.setup.selector
        if self.method_identity not in self.ready_methods:
            self.setting_up()
            self.setup.selector.method.setup_on(self.setup.device)
            self.ready_methods[self.method_identity] = self.setup.selector.method
            self.heartbeat()

    @contextmanager
    def _local_copy(self, job: Job) -> Iterator[tuple[str, str]]:
        """A local path with the source's bytes, and their SHA-256. Images stay where they are."""
        location = job.location
        is_remote = locations.is_remote(location)
        with ExitStack() as stack:
            path = location
            if is_remote and not footage.is_frame_folder(location):
                path = f"{job.spool}-source{os.path.splitext(location)[1]}"
                stack.callback(Path(path).unlink, missing_ok=True)
                with open(path, "wb") as copy:
                    for block in _source_blocks(location):
                        copy.write(block)
                        self.heartbeat()
            with _unreadable_fails_it():
                sha256 = identity.sha256(path, self._may_sample(job), self.heartbeat)
            if is_remote:
                self.fetched()
            yield path, sha256

    def _may_sample(self, job: Job) -> bool:
        task = job.tasks[0]
        if isinstance(task, Replay):  # a merged dataset may have hashes of both kinds
            return identity.is_sampled(Row.unpacked(task.packed_row).source_sha256)
        return self.setup.settings.sampled_hashes


def _source_blocks(location: str) -> Iterator[bytes]:
    with _unreadable_fails_it():
        yield from locations.blocks(location)


@contextmanager
def _unreadable_fails_it() -> Iterator[None]:
    try:
        yield
    except (KfdsError, MemoryError):
        raise
    except Exception as error:  # each file system has errors of its own
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise VideoError(f"the file cannot be read ({reason})") from error
