"""Work done in threads, ahead of its use, so that its user need not wait."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 16  # decoders and torch release the GIL, but what lies between them does not


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], depth: int, threads: int | None = None
) -> Generator[Result, None, None]:
    """`map`, with up to `depth` results under way. `items` are drawn in the caller's thread."""
    pool = ThreadPoolExecutor(threads or min(available_cores(), MAX_THREADS))
    try:
        futures = (pool.submit(work, item) for item in items)
        waiting = deque(islice(futures, depth))
        while waiting:
            waiting.extend(islice(futures, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
