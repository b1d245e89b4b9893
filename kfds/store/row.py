"""One clip, as the manifest and the shard record it."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from kfds.common.queries import QUERY
from kfds.common.region import Region
from kfds.errors import InputError
from kfds.options.building import ASSUMED_FPS

Int64 = Annotated[int, "int64"]  # other whole numbers are stored in 32 bits
ASSUMED_RATE = f"timed at {ASSUMED_FPS:g} frames a second for want of --source-fps"


class LabelledTime(Struct, frozen=True):
    """In seconds on a player's clock. An instant ends where it starts."""

    start: float
    end: float
    label: int


class SkippedFrames(Struct, frozen=True):
    start_frame: int
    num_frames: int
    reason: str  # blank, blurred or repeated


class Row(Struct, kw_only=True):
    """Each field is a column. A new one goes last, with the default that older manifests get."""

    key: str
    label: int
    class_name: str
    group: str
    source: str
    source_sha256: str
    splits: tuple[str, ...]
    start_frame: int
    num_frames: int
    start_seconds: float
    duration_seconds: float
    fps: float
    frame_indices: list[int]
    timestamps: list[float]
    threshold: float | None
    note: str
    width: int
    height: int
    metadata: str  # a JSON object
    shard: str | None = None
    offset: Int64 | None = None
    size: Int64 | None = None
    frame_sizes: list[int] | None = None
    damaged: bool = False  # kept although its source is damaged
    cut_short: bool = False  # its source ends before its range does
    checksums: bytes | None = None  # a CRC-32 for each JPEG or packet
    packets: bytes | None = None  # where an MP4's frames lie, and what they need
    rate_assumed: bool = False  # its source states no frame rate, and none was given
    parent: str = ""  # the key of the clip that it was cut from
    piece: int | None = None  # its number among that clip's pieces
    pixel_hash: str = ""  # of all that decided its pixels
    # These three are None in a dataset whose clips have one label each.
    labels: list[int] | None = None
    segments: list[LabelledTime] | None = None  # as far as they lie in it
    frame_labels: list[list[int]] | None = None  # of each keyframe
    shot: int | None = None  # its number among its clip's shots
    crop: list[int] | None = None  # x, y, width and height of the region that was kept
    skipped: list[SkippedFrames] | None = None  # under --skip
    # The rest are None unless its frames were looked at.
    brightness: float | None = None
    sharpness: float | None = None
    motion: float | None = None
    blank_keyframes: int | None = None
    signature: bytes | None = None  # by which copies are known: see splits/copies.py

    @property
    def region(self) -> Region | None:
        return Region(*self.crop) if self.crop else None

    @property
    def end_seconds(self) -> float:
        return self.start_seconds + self.duration_seconds

    def all_labels(self) -> tuple[list[int], list[LabelledTime], list[list[int]]]:
        """Those three columns. One label holds throughout its clip."""
        if self.labels is not None:
            return self.labels, self.segments or [], self.frame_labels or []
        labels, end = [self.label] if self.label >= 0 else [], round(self.end_seconds, 6)
        segments = [LabelledTime(self.start_seconds, end, label) for label in labels]
        return labels, segments, [labels] * len(self.frame_indices)

    @property
    def is_dropped(self) -> bool:
        return not self.frame_indices

    def packed(self) -> bytes:
        """Far smaller in memory, for a plan that holds many."""
        return msgspec.msgpack.encode(self)

    @staticmethod
    def unpacked(data: bytes) -> "Row":
        return msgspec.msgpack.decode(data, type=Row)

    def forget_storage(self) -> None:
        """Clear what says where and how its frames were stored, as a replay must."""
        self.shard = self.offset = self.size = self.frame_sizes = None
        self.checksums = self.packets = None

    def parsed_metadata(self) -> dict[str, Any]:
        try:
            return {**json.loads(self.metadata)}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"The manifest's metadata for {self.key} is damaged.") from error

    @property
    def text(self) -> str:
        """Its query or its caption."""
        fields = self.parsed_metadata()
        return str(fields.get(QUERY) or fields.get("caption") or "")

    def sample_json(self) -> dict[str, Any]:
        """The contents of the sample's KEY.json."""
        fields: dict[str, Any] = {
            "source": self.source,
            "class_name": self.class_name,
            "group": self.group,
            "frame_indices": self.frame_indices,
            "timestamps": self.timestamps,
            "fps": self.fps,
            "metadata": self.parsed_metadata(),
        }
        if self.labels is not None:
            fields["labels"], fields["frame_labels"] = self.labels, self.frame_labels
            fields["segments"] = msgspec.to_builtins(self.segments)
        return fields
