"""Costly descriptors, kept for other passes, budgets and folds."""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np

from kfds.clips.clip import Clip
from kfds.disk.cache import optional_cache, pack_arrays, unpack_arrays
from kfds.pipeline.worker.scan import Lost, Scan, Scanned
from kfds.version import __version__

CACHE = "descriptors"
MAX_BYTES = 64 << 20  # for one source; they are held in memory


def pieces(
    scan: Scan, clips: list[Clip], seen_hashes: list[str], set_up_method: Callable[[], None]
) -> Iterator[Scanned | Lost]:
    """As `scan.pieces` gives them, without looking at the frames if their descriptors are known."""
    is_indexed = scan.video.timeline is not None
    key = hashlib.sha256(repr((__version__, is_indexed, seen_hashes)).encode()).digest()
    packed = None
    with optional_cache(CACHE) as cache:
        packed = cache.get(key)
    if packed:
        scan.looking, known = scan.looking._replace(view=None), iter(unpack_arrays(packed))
        for found in scan.pieces(clips):
            yield found._replace(descriptors=next(known)) if isinstance(found, Scanned) else found
        return
    set_up_method()
    kept, room = [], MAX_BYTES
    for found in scan.pieces(clips):
        if isinstance(found, Lost) or found.piece.damage:
            room = -1  # a scan that skips the frames would not see their damage
        elif (room := room - found.descriptors.nbytes) >= 0:
            kept.append(np.array(found.descriptors))  # `choose` may change them
        yield found
    if room >= 0:
        with optional_cache(CACHE) as cache:
            cache.put([(key, pack_arrays(kept))])
