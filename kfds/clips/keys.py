"""A sample's key, which is the same in every copy of a dataset, and seeded draws by name."""

import hashlib

from kfds.clips.clip import WHOLE, Span
from kfds.clips.names import normal
from kfds.common.text import slug


def make_key(identity: str, span: Span = WHOLE) -> str:
    identity = normal(identity)
    digest = hashlib.sha256(f"{identity}\0{span}".encode()).hexdigest()[:16]
    file_name = identity.rpartition("/")[2]
    return f"{slug(file_name.rpartition('.')[0] or file_name) or 'clip'}-{digest}"


def key_prefix(key: str) -> str:
    """Without its digest: what the keys of one source's clips and pieces share."""
    return key[:-16]


def stable_uniform(seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing but its arguments."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:6]) / 2**48
