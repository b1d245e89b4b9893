"""Worker processes that may crash or hang, at the cost of one source each time."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from kfds.disk import footage
from kfds.disk.locations import is_remote
from kfds.errors import BuildError, MethodError, Unreachable
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import Job, Outcome, PackedSetup, Reply, WorkerSetup

JOBS_AHEAD_PER_WORKER = 8
# Finished jobs wait, with their spools, until those before them are finished too.
MAX_WAITING_JOBS = 4096
MAX_WAITING_BYTES = 2 << 30

ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
# glibc returns freed frames to the kernel and then faults fresh pages in, unless told not to.
KEEP_FREED_PAGES = {
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TOP_PAD_": str(8 << 20),
}


class WorkerLost(Exception):
    pass


class Worker:
    def __init__(self) -> None:
        # -P keeps a cv2.py in the current folder out; the folder that holds kfds goes in last.
        start = (
            f"import sys; sys.path.append({str(Path(__file__).parents[3])!r}); "
            f"from kfds.pipeline.worker.main import main; main({os.getpid()})"
        )
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(ONE_THREAD, "1") | KEEP_FREED_PAGES,
            # Ctrl-C goes to the parent alone; the flag does that on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.setup: PackedSetup | None = None
        self.replies: queue.SimpleQueue[tuple[Reply, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with suppress(Exception), self.process.stdout as stream:  # however the stream ends
            while True:
                self.replies.put(pickle.load(stream))
        self.replies.put((Reply.ENDED, None))

    def run(self, setup: PackedSetup, job: Job, timeout_seconds: float) -> Outcome:
        if self.setup is not setup:
            try:
                heartbeat_seconds = min(1, timeout_seconds / 4)
                self._ask((setup, heartbeat_seconds), None)
            except MethodError:
                raise
            except Exception as error:
                raise BuildError(f"A worker could not start: {error}.") from error
            self.setup = setup
        url = job.location if is_remote(job.location) else ""
        outcome: Outcome = self._ask(job, timeout_seconds, url)
        return outcome

    def _ask(self, request: object, timeout_seconds: float | None, fetching: str = "") -> Any:
        """Until the worker has fetched the URL `fetching`, its silence is the storage's."""
        assert self.process.stdin
        with suppress(OSError):  # the listener reports a closed pipe
            self.process.stdin.write(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            self.process.stdin.flush()
        kind = Reply.HEARTBEAT
        while True:
            setting_up = kind == Reply.SETTING_UP
            try:
                kind, value = self.replies.get(timeout=None if setting_up else timeout_seconds)
            except queue.Empty:
                if fetching:
                    raise Unreachable(
                        f"The storage sent nothing of {fetching} for {timeout_seconds:g} s."
                    ) from None
                raise WorkerLost(
                    f"timed out: no progress for {timeout_seconds:g} s (see --timeout)"
                ) from None
            if kind == Reply.DONE:
                return value
            if kind == Reply.FETCHED:
                fetching = ""
            if kind == Reply.ENDED:
                code = self.process.wait()
                how = f"signal {-code}" if code < 0 else f"status {code}"
                if setting_up:
                    raise BuildError(f"A worker crashed while it set up the method ({how}).")
                raise WorkerLost(f"its worker crashed ({how})")
            if kind == Reply.ERROR:
                raise value

    def stop(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


class ProcessPool(Pool):
    """A thread per worker waits on it; workers start as they are needed."""

    setup: PackedSetup

    def __init__(self, workers: int, timeout_seconds: float) -> None:
        self.size, self.timeout_seconds = workers, timeout_seconds
        self.jobs_ahead = JOBS_AHEAD_PER_WORKER * workers
        self.threads = ThreadPoolExecutor(workers)
        self.lock = threading.Lock()
        self.closed = False
        self.idle: list[Worker] = []
        self.alive: set[Worker] = set()

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.closed = True
        for worker in list(self.alive):
            worker.process.kill()
        self.threads.shutdown(cancel_futures=True)
        for worker in self.alive:
            worker.stop()

    def warm_up(self, most: int) -> None:
        """Start a few workers now, so that their imports overlap with the caller's planning."""
        self.idle += [self._take() for _ in range(min(self.size, most))]

    def set_up(self, setup: WorkerSetup) -> None:
        self.setup = PackedSetup.of(setup)

    def map(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Behind a slow job the others go on, within limits."""
        pending: deque[Future[tuple[Job, Outcome]]] = deque()
        running: set[Future[tuple[Job, Outcome]]] = set()
        left, waiting_bytes = iter(jobs), 0
        while True:
            full = len(pending) >= MAX_WAITING_JOBS or waiting_bytes > MAX_WAITING_BYTES
            for job in islice(left, 0 if full else self.jobs_ahead - len(running)):
                pending.append(self.threads.submit(self._run, self.setup, job))
                running.add(pending[-1])
            if not pending:
                return
            if pending[0] in running:
                # On Windows, Ctrl-C does not end a wait.
                finished, running = wait(running, timeout=1, return_when=FIRST_COMPLETED)
                results = (future.result() for future in finished if not future.exception())
                waiting_bytes += sum(outcome.spooled_bytes for _, outcome in results)
            else:
                job, outcome = pending.popleft().result()
                waiting_bytes -= outcome.spooled_bytes
                yield job, outcome

    def _take(self) -> Worker:
        with self.lock:
            if self.closed:
                raise BuildError("The build was stopped.")
            worker = self.idle.pop() if self.idle else Worker()
            self.alive.add(worker)
            return worker

    def _run(self, setup: PackedSetup, job: Job) -> tuple[Job, Outcome]:
        worker = self._take()
        try:
            outcome = worker.run(setup, job, self.timeout_seconds)
        except WorkerLost as error:
            worker.stop()
            return job, Outcome.failed(job, footage.stamp(job.location), str(error))
        self.idle.append(worker)
        return job, outcome
