"""A pytest plugin that keeps the suite quick. No test's result depends on it."""

import gc
import os
import shutil

import pytest

from helpers.files import REPOSITORY
from helpers.processes import python_path

# With --dist loadfile these run in one process, which makes the demo and its features once.
DEMO_FILES = "resuming examples docs training predict finetuning compare confident loaders card"
# These come next: the first ones fork, which costs less while the process is small, and the others
# are slow, so that no process is left with one of them at the end.
EARLY_FILES = "dataloader ranks ray video interruptions index methods update systems damage s3"
FIRST = [f"test_{name}.py" for name in (*DEMO_FILES.split(), *EARLY_FILES.split())]

MEMORY_DISK, ROOM_BYTES = "/dev/shm", 4 << 30


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # xdist's processes inherit the environment
        return
    os.environ["PYTHONPATH"] = python_path(REPOSITORY / "tests/startup")
    if os.access(MEMORY_DISK, os.W_OK) and shutil.disk_usage(MEMORY_DISK).free > ROOM_BYTES:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY_DISK)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector the million objects that importing the libraries makes."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    order = {name: number for number, name in enumerate(FIRST)}
    items.sort(key=lambda item: order.get(item.path.name, len(order)))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class DemoTogether(LoadFileScheduling):
        def _split_scope(self, nodeid):
            file = super()._split_scope(nodeid)
            name = file.rpartition("test_")[2].removesuffix(".py")
            return "demo" if name in DEMO_FILES.split() else file

    return DemoTogether(config, log) if config.getoption("dist") == "loadfile" else None
