"""A sample's key, which is the same in every copy of a dataset, and seeded draws by name."""

import hashlib

from kfds.clips.clip import WHOLE, Footage, Span
from kfds.clips.names import normal
from kfds.common.text import slug


def make_key(identity: str, span: Span = WHOLE, variant: str = "") -> str:
    identity = normal(identity)
    file_name = identity.rpartition("/")[2]
    words = [slug(file_name.rpartition(".")[0] or file_name) or "clip"]
    if variant:
        words.append(hashlib.sha256(normal(variant).encode()).hexdigest()[:12])
    return "-".join([*words, hashlib.sha256(f"{identity}\0{span}".encode()).hexdigest()[:16]])


def key_under(identity: str, footage: Footage) -> str:
    """The key that this footage has under another name."""
    return make_key(identity, footage.span, footage.variant)


def range_digest(key: str) -> str:
    """What the keys of one range's variants share."""
    return key[-16:]


def key_prefix(key: str) -> str:
    """Without its digest: what the keys of one source's clips and pieces share."""
    return key[:-16]


def stable_uniform(seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing but its arguments."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:6]) / 2**48
