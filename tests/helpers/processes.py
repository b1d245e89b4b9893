"""Other processes, and servers on loopback."""

import gc
import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from http.server import ThreadingHTTPServer


def build_arguments(root, *options):
    return ["build", "folder", "--root", str(root), "--out", "o", *map(str, options)]


def build_command(root, *options):
    return [*KFDS, *build_arguments(root, *options)]


KFDS = sys.executable, "-m", "kfds"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


@contextmanager
def serving(handler):
    """An HTTP server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def collector_off():
    """Whatever only the garbage collector would free stays to be seen."""
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def python_path(first):
    """PYTHONPATH with this folder in front, so that a child still finds the kfds under test."""
    return os.pathsep.join(filter(None, [str(first), os.environ.get("PYTHONPATH")]))
