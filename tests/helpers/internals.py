"""The tests' one way into kfds.pipeline, and the one place that makes a Clip."""

import shutil
from pathlib import Path
from types import SimpleNamespace

from kfds.clips.clip import Clip, Listing, Span
from kfds.clips.keys import make_key
from kfds.pipeline.build import open_pool
from kfds.pipeline.engines import fitting, progress, write_shards
from kfds.pipeline.engines.pool import InlinePool
from kfds.pipeline.engines.processes import ProcessPool, Worker
from kfds.pipeline.messages import SourceJob, WorkerSetup
from kfds.pipeline.output import resume
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.receipts import leave_receipt
from kfds.pipeline.planning import request
from kfds.pipeline.worker import descriptor_buffer, encoding, scan
from kfds.pipeline.worker.process_source import process_source
from kfds.pipeline.worker.scan import frames_at
from kfds.pipeline.worker.session import Session
from kfds.selection.selector import make_selector

# Tests use or patch these as they are.
__all__ = [
    "InlinePool",
    "Listing",
    "Output",
    "ProcessPool",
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


def unsplit_clip(*, group, class_name, name="", key="", **more):
    return Clip(name=name, key=key, group=group, class_name=class_name, **more)


def decoded_here(video, *spans, method="all", budget=None, cores=1, **settings):
    """What a worker makes of these ranges of a video, in this process.

    Gives the rows, each with its stored bytes, and the failures.
    """
    selector = make_selector(method, **(budget or {}))
    settings = selector.settings(**{"format": "jpeg", **settings})
    clips = [
        Clip(name="v", key=make_key("v", span), group="", location=str(video), span=span)
        for span in [Span(*span) for span in spans] or [Span()]
    ]
    spool = Path(f"{video}.spool")
    outcome = process_source(
        WorkerSetup(settings, selector, 10**7),
        SourceJob(clips, str(spool), cores=cores),
        lambda: None,
    )
    data = spool.read_bytes()
    samples = [(row, b"".join(data[a:b] for a, b in extents)) for row, extents in outcome.samples]
    return samples, outcome.failures


def watch_decoding(monkeypatch):
    """A list that gains each source that the inline engine is given to build."""
    sources, run = [], Session.run

    def watched(self, job):
        if not job.excerpt_bytes:
            sources.append(job.clips[0].source)
        return run(self, job)

    monkeypatch.setattr(Session, "run", watched)
    return sources


def pretend_free_space(monkeypatch, free_bytes, checked_every):
    monkeypatch.setattr(progress, "STEPS_PER_SPACE_CHECK", checked_every)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free_bytes))


def cores_given(paths, workers):
    """How many cores a build gives to each of these sources."""
    sources = [[SimpleNamespace(location=str(path))] for path in paths]
    return list(write_shards._cores(sources, workers))


def check_same_settings(folder, stored, wanted):
    """Raises as a rerun does that wants another header than the stored one."""
    resume._check_same(Output(str(folder)), stored, wanted, "a dataset")
