"""The tests' one way into kfds.pipeline."""

import shutil
from pathlib import Path
from types import SimpleNamespace

from kfds.clips.clip import Clip, Footage, Span
from kfds.clips.keys import make_key
from kfds.pipeline.build import open_pool
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.engines import fitting, progress
from kfds.pipeline.engines.jobs import cores_for
from kfds.pipeline.engines.pool import InlinePool
from kfds.pipeline.engines.processes import ProcessPool, Worker
from kfds.pipeline.messages import BuildJob, WorkerSetup
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.receipts import leave_receipt
from kfds.pipeline.output.sameness import check_same
from kfds.pipeline.planning import request
from kfds.pipeline.worker import descriptor_buffer, encoding, scan
from kfds.pipeline.worker.keyframes import Wanted, frames_at
from kfds.pipeline.worker.session import Session
from kfds.selection.selector import make_selector

# Tests use or patch these as they are.
__all__ = [
    "InlinePool",
    "Output",
    "ProcessPool",
    "Wanted",
    "Worker",
    "descriptor_buffer",
    "encoding",
    "fitting",
    "frames_at",
    "leave_receipt",
    "open_pool",
    "request",
    "scan",
]


def build_with(monkeypatch, pool_for):
    """Builds in this process get `pool_for(options)`, whatever engine they ask for."""
    monkeypatch.setattr("kfds.pipeline.build.open_pool", pool_for)


def decoded_here(video, *spans, method="all", budget=None, cores=1, **settings):
    """What a worker makes of these ranges of a video, in this process.

    Gives the rows, each with its stored bytes, and the failures.
    """
    selector = make_selector(method, **(budget or {}))
    settings = selector.settings(**{"format": "jpeg", **settings})
    tasks = [
        Decode.of(Clip(make_key("v", span), Footage("v", "v", str(video), span)))
        for span in [Span(*span) for span in spans] or [Span()]
    ]
    spool, session = Path(f"{video}.spool"), Session()
    session.set_up(WorkerSetup(settings, selector, 10**7))
    outcome = session.run(BuildJob(tasks, str(spool), cores))
    data = spool.read_bytes()
    samples = [(row, b"".join(data[a:b] for a, b in ranges)) for row, ranges in outcome.samples]
    return samples, [failure for built in outcome.built.values() for failure in built.failures]


def watch_decoding(monkeypatch):
    """A list that gains each source that the inline engine is given to build."""
    sources, run = [], Session.run

    def watched(self, job):
        if isinstance(job, BuildJob):
            sources.append(job.tasks[0].entry.source)
        return run(self, job)

    monkeypatch.setattr(Session, "run", watched)
    return sources


def pretend_free_space(monkeypatch, free_bytes, checked_every):
    monkeypatch.setattr(progress, "STEPS_PER_SPACE_CHECK", checked_every)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free_bytes))


def cores_given(paths, workers):
    """How many cores a build gives to each of these sources."""
    return list(cores_for(list(map(str, paths)), workers))


def check_same_settings(folder, stored, wanted):
    """Raises as a rerun does that wants another header than the stored one."""
    check_same(Output(str(folder)), stored, wanted, "a dataset")
