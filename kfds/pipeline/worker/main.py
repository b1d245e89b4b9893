"""A worker process: reads a setup and then jobs from stdin, and answers on stdout.

It is a program of its own, not a multiprocessing child, so it never imports the user's script
again. That is what lets `kfds.build` run from a notebook or an unguarded script.
"""

import ctypes
import gc
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

from kfds.disk.locations import is_remote

PR_SET_PDEATHSIG = 1


def main(parent: int) -> None:
    if sys.platform == "linux":  # ends even a worker that hangs in native code
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            return
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a user's method prints must not mix with the replies
    from kfds.pipeline.worker.process_source import process_source  # while the parent plans

    gc.freeze()
    try:
        _serve(requests, replies, process_source)
    except (EOFError, OSError):  # the parent is gone
        os._exit(0)


def _serve(requests: IO[bytes], replies: IO[bytes], process_source: Callable[..., object]) -> None:
    last_reply = 0.0
    ready: dict[str, Any] = {}  # the methods that have been set up

    def reply(kind: str, value: object = None) -> None:
        nonlocal last_reply
        replies.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        replies.flush()
        last_reply = time.monotonic()

    def heartbeat() -> None:
        if time.monotonic() - last_reply > interval:
            reply("heartbeat")

    def fetched() -> None:
        if is_remote(value.location):
            reply("fetched")

    def set_up_method() -> None:
        if identity not in ready:
            reply("setting up")  # which may take any time
            setup.selector.method.setup_on(setup.device)
            ready[identity] = setup.selector.method
            reply("heartbeat")

    while True:
        kind, value = pickle.load(requests)
        last_reply = time.monotonic()
        try:
            if kind == "setup":
                paths, interval, pickled = value
                sys.path[:] = dict.fromkeys([*sys.path, *paths])
                setup = pickle.loads(pickled)
                if setup.selector:
                    # A second setup only adds what was fitted to the same method.
                    identity = f"{setup.selector.name} {setup.selector.params} {setup.device}"
                    method = ready.get(identity, setup.selector.method)
                    setup = replace(setup, selector=replace(setup.selector, method=method))
                reply("done")
            else:
                reply("done", process_source(setup, value, heartbeat, set_up_method, fetched))
        except Exception as error:
            reply("error", error)
