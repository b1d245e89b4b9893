"""Progress bars."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(
    total: int, description: str, unit: str, show: bool, initial: int = 0
) -> "tqdm[NoReturn]":
    """A progress bar on stderr, which stays brief in a log file."""
    seconds = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    return tqdm(
        total=total,
        initial=initial,
        desc=description,
        unit=unit,
        disable=not show,
        mininterval=seconds,
        maxinterval=max(10, seconds),
    )
