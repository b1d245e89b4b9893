"""A clip before it is decoded: its footage, how that is handled, and what is said of it."""

from typing import Any

from msgspec import Struct, structs

from kfds.clips.names import normal

Splits = tuple[str, ...]  # a clip's split in each fold


class Span(Struct, frozen=True, gc=False):
    """A range of a source, end exclusive, in seconds or in frames from 0."""

    start: float = 0
    end: float | None = None
    in_frames: bool = False
    end_is_sum: bool = False  # of a start and a duration, each of which may have been rounded

    @property
    def is_instant(self) -> bool:
        """Or a single frame."""
        return self.end == (self.start + 1 if self.in_frames else self.start)

    def __str__(self) -> str:
        if not self.start and self.end is None:
            return ""
        end = "" if self.end is None else f"{self.end:.6f}"
        return f"{self.start:.6f}-{end}{'f' if self.in_frames else 's'}"


WHOLE = Span()


class Footage(Struct, frozen=True, gc=False):
    name: str  # the official name, else the relative path
    source: str = ""  # the path that the dataset records
    location: str = ""  # where the file is on this machine; empty if it is absent
    span: Span = WHOLE
    variant: str = ""  # its crop and text, which tell it from other clips of the same range


class Handling(Struct, frozen=True, omit_defaults=True, gc=False):
    """Whatever else decides a clip's frames. Every field counts in its pixel hash."""

    source_fps: float | None = None  # where a recipe knows the rate of its folder of images
    known_damaged: bool = False  # in every copy, so what decodes is kept
    max_seconds: float | None = None  # a longer source is not the trimmed one that is meant
    crop: str | None = None  # in place of --crop


class Segment(Struct, frozen=True, gc=False):
    """A label on a range of the source. A range that ends where it starts is an instant."""

    class_name: str
    span: Span


class Annotation(Struct, frozen=True, kw_only=True, gc=False):
    """It can change without decoding anything."""

    class_name: str = ""  # of several, the one that covers most
    segments: tuple[Segment, ...] | None = None  # None where it has at most that one label
    group: str | None = None
    # Without a group, a clip may still belong with another source: a copy, or one that looks alike.
    joined_with: str | None = None
    splits: Splits = ("train",)
    metadata: str = "{}"  # a JSON object

    @property
    def class_names(self) -> tuple[str, ...]:
        if self.segments:
            return tuple(sorted({segment.class_name for segment in self.segments} - {""}))
        return (self.class_name,) if self.class_name else ()

    @property
    def strata(self) -> tuple[str, ...]:
        """The classes that it counts towards in a split, where having none is one too."""
        return self.class_names or ("",)


class Clip(Struct, frozen=True, gc=False):
    key: str
    footage: Footage
    annotation: Annotation = Annotation()
    handling: Handling = Handling()

    @property
    def group_name(self) -> str:
        """What the clips share that no split may part. A manifest records it as their group."""
        return self.annotation.group or self.annotation.joined_with or normal(self.footage.source)

    def annotated(self, **changes: Any) -> "Clip":
        return structs.replace(self, annotation=structs.replace(self.annotation, **changes))

    def handled(self, **changes: Any) -> "Clip":
        return structs.replace(self, handling=structs.replace(self.handling, **changes))

    def with_footage(self, **changes: Any) -> "Clip":
        return structs.replace(self, footage=structs.replace(self.footage, **changes))
