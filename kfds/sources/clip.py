"""Clips before they are decoded."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Struct

from kfds.text import printable, slug

NUMBER_PADDING = re.compile(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$")


class Span(Struct, frozen=True, gc=False):
    """A range of a source, end exclusive, in seconds or in frames from 0."""

    start: float = 0
    end: float | None = None
    in_frames: bool = False
    end_is_sum: bool = False  # of a start and a duration, each of which may have been rounded

    def __str__(self) -> str:
        if not self.start and self.end is None:
            return ""
        end = "" if self.end is None else f"{self.end:.6f}"
        return f"{self.start:.6f}-{end}{'f' if self.in_frames else 's'}"


WHOLE = Span()


class Clip(Struct, kw_only=True, gc=False):
    name: str  # the official name, else the relative path
    key: str
    source: str = ""
    location: str = ""  # where the file is on this machine; empty if it is absent
    label: int = -1
    class_name: str = ""
    group: str
    splits: tuple[str, ...] = ("train",)
    span: Span = WHOLE
    metadata: str = "{}"
    known_damaged: bool = False
    max_seconds: float | None = None  # a longer source is not the trimmed one that is meant
    source_fps: float | None = None  # where a recipe knows the rate of its folder of images
    part: int = 0  # from 1, if the method learnt from labels of its group: see pipeline.parts
    replay: bytes | None = None  # the packed manifest row that fixes its keyframes
    stored_in: str = ""  # the dataset that holds that row's sample, which is then only copied
    fallback: tuple["Clip", ...] = ()  # stored samples, which stay unless sound ones replace them


@dataclass
class Listing:
    clips: list[Clip]
    class_names: list[str]
    folds: int = 1
    has_splits: bool = True
    notes: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)  # what may hold more videos, and why
    class_numbers: dict[str, int] = field(default_factory=dict)  # as the tables call each
    unlisted: list[str] = field(default_factory=list)  # sources under the root that no clip is of
    columns: list[str] = field(default_factory=list)  # how the tables were read
    joined: list[str] = field(default_factory=list)  # the groups that looks have made
    real_names: dict[str, str] = field(default_factory=dict)  # by alias, under --anonymize
    alias: Callable[[str], str] | None = None  # of a source's name, under --anonymize
    owners_notes: list[str] = field(default_factory=list)  # to show, but not to store


def make_key(identity: str, span: Span = WHOLE) -> str:
    identity = normal(identity)
    digest = hashlib.sha256(f"{identity}\0{span}".encode()).hexdigest()[:16]
    file_name = identity.rpartition("/")[2]
    return f"{slug(file_name.rpartition('.')[0] or file_name) or 'clip'}-{digest}"


def part_key(key: str, seconds: float, number: int) -> str:
    """The key of one of the pieces that --clip-seconds cuts from a clip."""
    digest = hashlib.sha256(f"{key}\0{seconds:.6f}\0{number}".encode()).hexdigest()[:16]
    return f"{key_prefix(key)}{digest}"


def key_prefix(key: str) -> str:
    """Without its digest: what the keys of one source's clips and pieces share."""
    return key[:-16]


def normal(text: str) -> str:
    """One spelling of a name, whichever system wrote it."""
    return text if text.isascii() else unicodedata.normalize("NFC", printable(text))


def folded(text: str) -> str:
    return normal(text).casefold()


def loose(name: str) -> str:
    """What Riding_a_bike and "riding [a] bike" share."""
    return re.sub(r"[\s_\-()\[\]'\"]+", "", folded(name))


def group_identity(name: str) -> str:
    """What the spellings of one group share: case, spacing and leading zeros make no other."""
    return NUMBER_PADDING.sub("", " ".join(folded(name).split()))


def stable_uniform(seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing but its arguments."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:6]) / 2**48
