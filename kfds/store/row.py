"""One clip, as the manifest and the shard record it."""

import json
from typing import Any

from msgspec import Struct

from kfds.errors import InputError


class Row(Struct, kw_only=True):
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
    offset: int | None = None
    size: int | None = None
    frame_sizes: list[int] | None = None

    def parsed_metadata(self) -> dict[str, Any]:
        try:
            return {**json.loads(self.metadata)}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"The manifest's metadata for {self.key} is damaged.") from error

    def sample_json(self) -> dict[str, Any]:
        """The contents of the sample's KEY.json."""
        return {
            "source": self.source,
            "class_name": self.class_name,
            "group": self.group,
            "frame_indices": self.frame_indices,
            "timestamps": self.timestamps,
            "fps": self.fps,
            "metadata": self.parsed_metadata(),
        }
