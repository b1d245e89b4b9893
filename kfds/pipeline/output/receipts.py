"""A note in the cache of which very files made a dataset, to spare a later run the hashing."""

from collections.abc import Mapping

import msgspec

from kfds.disk.cache import optional_cache
from kfds.disk.locations import Stamp
from kfds.store.header import Header

CACHE = "receipts"


def leave_receipt(header: Header, stamps: Mapping[str, Stamp]) -> None:
    broken = {failure.source for failure in header.failures if failure.sample_kept}
    sound = {source: stamp for source, stamp in stamps.items() if source not in broken}
    with optional_cache(CACHE) as cache:
        cache.put([(header.sha256.encode(), msgspec.msgpack.encode(sound))])


def read_receipt(header: Header) -> dict[str, Stamp]:
    """By source: its stamp when it had the manifest's hash."""
    with optional_cache(CACHE) as cache:
        if receipt := cache.get(header.sha256.encode()):
            return msgspec.msgpack.decode(receipt, type=dict[str, Stamp])
    return {}
