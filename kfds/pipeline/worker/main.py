"""A worker process: reads a setup and then jobs from stdin, and answers on stdout.

It is a program of its own, not a multiprocessing child, so it never imports the user's script
again. That is what lets `kfds.build` run from a notebook or an unguarded script.
"""

import ctypes
import gc
import os
import signal
import sys

from kfds.common.collector import collector_paused

PR_SET_PDEATHSIG = 1


def main(parent: int) -> None:
    if sys.platform == "linux":  # ends even a worker that hangs in native code
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            return
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a user's method prints must not mix with the replies
    with collector_paused():
        from kfds.pipeline.worker.serving import PipedSession  # while the parent plans

        gc.freeze()
    try:
        PipedSession(replies).serve(requests)
    except (EOFError, OSError):  # the parent is gone
        os._exit(0)
