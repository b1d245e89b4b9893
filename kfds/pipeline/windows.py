"""A new recording's windows, made in this process exactly as a build makes them."""

import os
from collections.abc import Iterator
from dataclasses import replace

from kfds.clips.clip import Clip, Footage
from kfds.clips.keys import make_key
from kfds.common import extras
from kfds.common.text import plural
from kfds.common.threads import available_cores
from kfds.disk import locations
from kfds.disk.folders import scratch_folder
from kfds.errors import VideoError
from kfds.options.building import MAX_PIXELS, Settings
from kfds.pipeline import spool
from kfds.pipeline.core.parts import tokens
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.messages import BuildJob, WorkerSetup
from kfds.pipeline.worker.session import Session
from kfds.selection.selector import Selector
from kfds.store.row import Row


class WindowCutter:
    def __init__(self, settings: Settings, selector: Selector, device: str | None) -> None:
        extras.require(settings.decoder)
        self.settings, self.selector, self.device = settings, selector, device
        self.session = Session()  # which sets the method up once

    def windows(self, video: str, part: int, problems: list[str]) -> Iterator[tuple[Row, bytes]]:
        """Each with its frames member. Those wait in a file, so that they take no memory.

        Unlike a build, it keeps a short tail, so that the answer reaches the end. What is wrong
        with a part of the video is added to `problems`.
        """
        name = os.path.basename(video)
        task = Decode.of(Clip(make_key(name), Footage(name, name, locations.resolve(video))))
        parts = dict.fromkeys(tokens(task.entry.group, name), part)
        setup = WorkerSetup(self.settings, self.selector, MAX_PIXELS, self.device, may_cache=False)
        self.session.set_up(replace(setup, named_parts=parts, keeps_tails=True))
        with scratch_folder() as scratch:
            job = BuildJob([task], locations.join(scratch, "spool"), available_cores())
            samples, failures = self.session.run(job).built[task.entry.key]
            if all(row.is_dropped for row, _ in samples):
                reason = failures[0].reason if failures else f"dropped: {samples[0][0].note}"
                raise VideoError(f"{video}: {reason}.")
            if failures:
                count = plural(len(failures), "window")
                problems.append(f"{video}: no answer for {count} ({failures[0].reason}).")
            reached = 0
            for row, ranges in samples:
                if not row.is_dropped and row.start_frame + row.num_frames > reached:
                    reached = row.start_frame + row.num_frames
                    row.size = spool.length(ranges)
                    yield row, b"".join(spool.read(job.spool, ranges))
