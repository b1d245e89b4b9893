"""PyAV and OpenCV each bundle libavdevice, and macOS warns of crashes when a process loads both.

The classes that it then has twice are for cameras and microphones, which kfds never opens.
"""

import os
import re
import sys
import tempfile
from importlib import import_module

WARNING = re.compile(rb"^objc\[\d+\]: Class AVF\w+ is implemented in both .*\n?", re.MULTILINE)


def load_libraries_quietly() -> None:
    """The system writes past Python's `sys.stderr`. Whatever else is written there goes through."""
    if sys.stderr is None:  # closed
        return
    with tempfile.TemporaryFile() as written, open(os.dup(2), "wb") as stderr:
        os.dup2(written.fileno(), 2)
        try:
            import_module("av")
            import_module("cv2")
        finally:
            os.dup2(stderr.fileno(), 2)
            written.seek(0)
            stderr.write(WARNING.sub(b"", written.read()))
