"""One build at a time in an output folder."""

import hashlib
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from kfds.disk import locations
from kfds.errors import InputError, Unreachable, storage_errors
from kfds.pipeline.output.folder import Output
from kfds.store.header import LOCK, WORK_FOLDER

LEASE = f"{WORK_FOLDER}/{LOCK}"
LEASE_SECONDS = 60


@contextmanager
def lock_output(output: Output) -> Iterator[None]:
    """Hold the folder. The lock dies with its process, so a killed build blocks nobody."""
    busy = InputError(f"Another build is running in {output.location}: wait for it, or stop it.")
    lock_path = output.path(LEASE)
    if output.remote:
        name = hashlib.sha256(output.location.encode()).hexdigest()[:16]
        lock_path = locations.join(tempfile.gettempdir(), f"kfds-{name}.lock")
    with ExitStack() as stack:
        if not output.remote and not os.path.exists(output.location):
            stack.callback(_remove_if_empty, output.location)
        if locations.WINDOWS:  # where a lock file can be deleted only once nobody holds it
            stack.callback(_leave, output)
        try:
            stack.enter_context(FileLock(lock_path, timeout=0))
        except Timeout:
            raise busy from None
        if output.remote:
            stack.enter_context(_lease(output, busy))
        if not locations.WINDOWS:  # where it may be deleted only by its holder
            stack.callback(_leave, output)
        output.clear_work("tmp-*")
        yield


def _leave(output: Output) -> None:
    """Remove the work folder if there is nothing to resume."""
    if not output.remote and set(output.names(WORK_FOLDER)) <= {LOCK}:
        with suppress(PermissionError):  # the next build may be here already
            output.remove(LEASE)
        _remove_if_empty(output.path(WORK_FOLDER))


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


@contextmanager
def _lease(output: Output, busy: InputError) -> Iterator[None]:
    """Object stores have no locks: other machines see an object that is renewed while we run."""
    host, stop = socket.gethostname(), threading.Event()
    with suppress(FileNotFoundError):
        renewed, _, holder = output.read(LEASE).decode().partition(" ")
        if holder != host and time.time() - float(renewed) < LEASE_SECONDS:
            raise busy

    def renew() -> None:
        output.fs.pipe_file(output.path(LEASE), f"{time.time()} {host}".encode())

    def keep_renewing() -> None:
        while not stop.wait(LEASE_SECONDS / 4):
            # The build's own writes will report it.
            with suppress(OSError, Unreachable), storage_errors():
                renew()

    renew()
    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        output.remove(LEASE)
