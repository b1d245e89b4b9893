"""Timing whole commands against each other, on a machine whose speed drifts."""

import compileall
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import kfds
from kfds.clips.clip import Clip, Footage, Span
from kfds.options.building import MAX_PIXELS
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.engines.processes import KEEP_FREED_PAGES, ONE_THREAD
from kfds.pipeline.messages import BuildJob, WorkerSetup
from kfds.pipeline.worker.session import Session
from kfds.selection.selector import make_selector

KFDS = [sys.executable, "-m", "kfds"]
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]

# An installed package has its bytecode; a checkout may not.
compileall.compile_dir(Path(kfds.__file__).parent, quiet=1)


class Measured(NamedTuple):
    seconds: float
    peak_bytes: int  # of the largest process


def measure(command, watch_memory=False):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # for the peers too
    started, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment
    ) as process:
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, *(member.memory_info().rss for member in family))
            time.sleep(0.1)
        errors = process.communicate()[1]
    if process.returncode:
        sys.exit(f"{command} failed:\n{errors.decode()}")
    return Measured(time.perf_counter() - started, peak)


def race(commands, out, rounds):
    """Seconds per round for each named command. They take turns, and all write to `out`."""
    seconds = {name: [] for name in commands}
    for number in range(rounds):
        for name in list(commands)[:: -1 if number % 2 else 1]:
            shutil.rmtree(out, ignore_errors=True)
            seconds[name].append(measure(commands[name]).seconds)
    return seconds


def ratio(mine, theirs):
    """The median of the rounds' ratios, with their range."""
    ratios = [a / b for a, b in zip(mine, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def as_in_a_worker():
    """Start this script again with the settings of kfds's workers, which the peers then get too."""
    wanted = dict.fromkeys(ONE_THREAD, "1") | KEEP_FREED_PAGES
    if not wanted.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | wanted)


def cpu_seconds(function):
    """Of this process and its children."""

    def used():
        kinds = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return sum(sum(resource.getrusage(kind)[:2]) for kind in kinds)

    before = used()
    function()
    return used() - before


def worker_job(path, method="norm_rows", frames=None, span=(0, None), **settings):
    """All that a worker does for one source, in this process: hash, decode, select, encode."""
    selector = make_selector(method, frames=frames)
    clip = Clip("clip", Footage("", location=str(path), span=Span(*span)))
    session = Session()
    session.set_up(
        WorkerSetup(selector.settings(sampled_hashes=True, **settings), selector, MAX_PIXELS)
    )
    with tempfile.NamedTemporaryFile() as spool:
        outcome = session.run(BuildJob([Decode.of(clip)], spool.name))
    assert outcome.samples, outcome.built


def looped(clip, target, seconds=420):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-stream_loop", "-1", "-i", clip, "-an"]
    subprocess.run([*command, "-t", str(seconds), "-c", "copy", target], check=True)
    return target
