"""Clips before they are decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Struct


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
