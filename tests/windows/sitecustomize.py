"""With this folder on PYTHONPATH, a process and its workers meet Windows' rules for files.

A file that any process has open or mapped cannot be deleted, renamed or replaced, and an open
NamedTemporaryFile cannot be opened again. With NTPATH=1, kfds also gets Windows' paths; the drives
are then folders called "C:" and "D:" in the current one.
"""

import errno
import ntpath
import os
import re
import sys
import tempfile
from contextlib import suppress
from glob import glob
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import SimpleNamespace


def is_held(path):
    """For a folder, whether anything in it is."""
    for process in glob("/proc/[0-9]*"):
        with suppress(OSError):
            if b"tests/windows" not in Path(process, "environ").read_bytes():
                continue
            mapped = Path(process, "maps").read_text()
            held = re.findall(r" (/.*)", mapped) if path in mapped else []
            for link in glob(f"{process}/fd/*"):
                with suppress(OSError):
                    held.append(os.readlink(link))
            if any(f"{name}/".startswith(f"{path}/") and os.path.isfile(name) for name in held):
                return True
    return False


def refuse_held_files(event, arguments):
    if event in ("os.remove", "os.rename"):
        count = len(arguments) // 2
        for name, folder in zip(arguments[:count], arguments[count:], strict=True):
            start = f"/proc/self/fd/{folder}" if folder >= 0 else ""
            # The standard library's own temporary files are deleted when they are closed.
            is_stdlib_temporary = sys._getframe(1).f_code.co_name == "opener"
            if not is_stdlib_temporary and is_held(
                os.path.realpath(os.path.join(start, os.fsdecode(name)))
            ):
                raise PermissionError(errno.EACCES, "used by another process", name)


def named_temporary_file(*arguments, real=tempfile.NamedTemporaryFile, **keywords):
    file = real(*arguments, **keywords | {"delete": False})
    if keywords.get("delete", True):
        file.name += " cannot be opened again"
    return file


def absolute(path):
    return ntpath.normpath(ntpath.join("C:\\work", path))


PATHS = SimpleNamespace(**vars(ntpath) | {"abspath": absolute, "realpath": absolute})
WINDOWS_OS = SimpleNamespace(**vars(os) | {"sep": "\\", "path": PATHS})


def exec_module(loader, module, real=SourceFileLoader.exec_module):
    real(loader, module)
    if "NTPATH" in os.environ and module.__name__.startswith("kfds.") and "os" in vars(module):
        module.os = WINDOWS_OS
    if module.__name__ == "kfds.disk.locations":
        module.WINDOWS = True


SourceFileLoader.exec_module = exec_module
tempfile.NamedTemporaryFile = named_temporary_file
sys.addaudithook(refuse_held_files)
