"""A note in the cache of which very files made a dataset, to spare a later run the hashing."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from kfds.common.text import slug
from kfds.disk import locations
from kfds.disk.locations import Stamp
from kfds.store.header import Header


def leave_receipt(header: Header, stamps: Mapping[str, Stamp]) -> None:
    broken = {failure.source for failure in header.failures if failure.sample_kept}
    stamps = {source: stamp for source, stamp in stamps.items() if source not in broken}
    with suppress(OSError):  # without it, a later run is only slower
        _path(header).parent.mkdir(parents=True, exist_ok=True)
        _path(header).write_bytes(msgspec.msgpack.encode(stamps))


def read_receipt(header: Header) -> dict[str, Stamp]:
    """By source: its stamp when it had the manifest's hash."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(_path(header).read_bytes(), type=dict[str, Stamp])
    return {}


def _path(header: Header) -> Path:
    return locations.data_folder() / "receipts" / slug(header.sha256, 64)
