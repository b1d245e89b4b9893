"""Progress bars."""

import sys
import threading
from typing import NoReturn

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    pass


Bar.set_lock(threading.RLock())  # the default is shared by processes, and is slow to make


def progress_bar(
    total: int, description: str, unit: str, show: bool, initial: int = 0
) -> "tqdm[NoReturn]":
    """A progress bar on stderr, which stays brief in a log file."""
    seconds = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    return Bar(
        total=total,
        initial=initial,
        desc=description,
        unit=unit,
        disable=not show,
        mininterval=seconds,
        maxinterval=max(10, seconds),
    )
