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
    """A progress bar on stderr, if someone can watch that."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return Bar(
        total=total, initial=initial, desc=description, unit=unit, disable=not (show and is_watched)
    )
