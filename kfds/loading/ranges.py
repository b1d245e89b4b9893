"""Reading byte ranges of a file, in as few requests as is worth it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import IO

from kfds.disk import locations
from kfds.store.formats.base import Range

FREE_GAP_BYTES = 4096  # costs less to read than to seek over
ONE_REQUEST_BYTES = 1 << 20  # takes about as long as a request's round trip
PARALLEL_REQUESTS = 16


def merged(ranges: list[Range], remote: bool) -> list[Range]:
    """Ranges in order, with their smallest gaps closed.

    Over a network, gaps are closed until twice the needed bytes are read, and all of them if the
    whole span is small.
    """
    ranges = list(dict.fromkeys(ranges))
    gaps = [start - stop for (_, stop), (start, _) in pairwise(ranges)]
    open_gaps = {number for number, gap in enumerate(gaps) if gap > FREE_GAP_BYTES}
    if remote:
        span = ranges[-1][1] - ranges[0][0]
        spare = span if span <= ONE_REQUEST_BYTES else span - sum(gaps)
        open_gaps = set()
        for number in sorted(range(len(gaps)), key=gaps.__getitem__):
            if (spare := spare - gaps[number]) < 0:
                open_gaps.add(number)
    edges = [-1, *sorted(open_gaps), len(gaps)]
    return [(ranges[before + 1][0], ranges[last][1]) for before, last in pairwise(edges)]


def read_open(file: IO[bytes], ranges: list[Range]) -> list[bytes]:
    blocks = []
    for start, stop in ranges:
        file.seek(start)
        blocks.append(file.read(stop - start))
    return blocks


def read_at(location: str, size: int, ranges: list[Range]) -> list[bytes]:
    """`size` is the file's, which spares asking for it."""
    if not locations.is_remote(location):
        with open(location, "rb", buffering=0) as file:
            return read_open(file, ranges)
    fs, path = locations.filesystem(location)

    def read(span: Range) -> bytes:
        start, stop = span
        if fs.async_impl:
            return bytes(fs.cat_file(path, start=start, end=stop))
        # In other file systems, `cat_file` opens the file and reads megabytes ahead.
        with fs.open(path, "rb", cache_type="none", size=size) as file:
            return read_open(file, [span])[0]

    if len(ranges) == 1:
        return [read(ranges[0])]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        return list(threads.map(read, ranges))
