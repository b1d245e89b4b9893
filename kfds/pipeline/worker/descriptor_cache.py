"""Costly descriptors, kept for other passes, budgets, folds and texts."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from kfds.clips.clip import Clip
from kfds.common.arrays import Array, in_parts
from kfds.disk.cache import optional_cache, pack_arrays, unpack_arrays
from kfds.pipeline.worker.measuring import Measured
from kfds.pipeline.worker.scan import Lost, Scan, Scanned
from kfds.version import __version__

CACHE = "descriptors-2"
MAX_BYTES = 64 << 20  # for one source; they are held in memory


def pieces(
    scan: Scan, clips: Mapping[str, Clip], set_up_method: Callable[[], None]
) -> Iterator[Scanned | Lost]:
    """As `scan.pieces` gives them, without looking at the frames if their descriptors are known.

    `clips` are by the hash of what their method sees.
    """
    is_indexed = scan.video.timeline is not None
    keys = {
        clip.key: hashlib.sha256(repr((__version__, is_indexed, seen)).encode()).digest()
        for seen, clip in clips.items()
    }
    known = {}
    with optional_cache(CACHE) as cache:
        known = {name: packed for name, key in keys.items() if (packed := cache.get(key))}
    if len(known) == len(keys):
        yield from _recalled(scan, list(clips.values()), known)
        return
    set_up_method()
    kept: dict[str, list[Array]] = defaultdict(list)
    room = MAX_BYTES
    for found in scan.pieces(list(clips.values())):
        if isinstance(found, Lost) or found.piece.damage or not found.measured:
            room = -1  # a scan that skips the frames would not see their damage
        elif (room := room - found.descriptors.nbytes) >= 0:
            # A copy, since `choose` may change them.
            kept[found.piece.clip.key] += np.array(found.descriptors), *found.measured
        yield found
    if room >= 0:
        with optional_cache(CACHE) as cache:
            cache.put((keys[name], pack_arrays(arrays)) for name, arrays in kept.items())


def _recalled(scan: Scan, clips: list[Clip], packed: dict[str, bytes]) -> Iterator[Scanned | Lost]:
    size = 1 + len(Measured._fields)
    known = {name: deque(in_parts(unpack_arrays(data), size)) for name, data in packed.items()}
    blind = replace(scan, looking=scan.looking._replace(view=None, skip=()))
    for found in blind.pieces(clips):
        if isinstance(found, Scanned):
            descriptors, *measured = known[found.piece.clip.key].popleft()
            found = found._replace(descriptors=descriptors, measured=Measured(*measured))
        yield found
