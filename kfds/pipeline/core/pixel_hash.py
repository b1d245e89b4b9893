"""The hash of all that decides a sample's pixels. Every row has it, and it says what is stale."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import NamedTuple

import msgspec

from kfds.options.building import Settings
from kfds.pipeline.core.clip_inputs import ClipInputs, inputs_of
from kfds.pipeline.core.cuts import cut_for
from kfds.pipeline.core.tasks import Decode
from kfds.selection.selector import Selector

# Every other setting counts for what the method sees, so that a new one cannot be forgotten.
STORING = ("size", "format", "quality", "quality_follows_source")
CHOOSING = ("budget",)
NOT_FOR_PIXELS = (
    *("classes", "limit", "holdout", "kfold", "fold", "ignore_looks", "shard_size"),
    *("metadata", "anonymize", "background_videos", "label_fps", "looks", "drop_duplicates"),
    "crops_by_row",  # each counts in its clip's handling
    "sampled_hashes",  # it counts by the source's hash
    *("seed", "metadata_read"),  # these count by what a method gets from them
)


class PixelHash(NamedTuple):
    """A part for each step, so that descriptors can be cached by the first alone."""

    seen: str
    chosen: str
    stored: str

    def __str__(self) -> str:
        return "-".join(self)


class PixelHasher:
    def __init__(
        self, settings: Settings, selector: Selector | None, named_parts: Mapping[str, int]
    ) -> None:
        """`selector` is None where nothing is selected, as in a replay."""
        self.selector, self.named_parts, self.cut = selector, named_parts, cut_for(settings)
        # Defaults are left out, so that a new setting changes no stored hash.
        given = {
            field.name: getattr(settings, field.name)
            for field in fields(settings)
            if field.name not in NOT_FOR_PIXELS and getattr(settings, field.name) != field.default
        }
        storing = {name: given.pop(name) for name in STORING if name in given}
        self.storing = _digest(_canonical(storing), 8)
        choosing = {name: given.pop(name) for name in CHOOSING}
        if selector and selector.method.choosing_params:
            choosing["params"] = given["params"]
            given["params"] = selector.describing_params(given["params"])
        self.choosing = _digest(_canonical([choosing, selector.fits if selector else None]), 32)
        self.seeing = _digest(_canonical(given), 32)

    def of(self, task: Decode, source_sha256: str, inputs: ClipInputs | None = None) -> PixelHash:
        assert self.selector
        clip, span = task.clip, task.clip.footage.span
        inputs = inputs or inputs_of(task.entry, self.selector.method, self.named_parts)
        seed = self.selector.seed_for(task.entry.key) if self.selector.method.uses_seed else None
        seen = self.seeing, source_sha256, str(span), span.end_is_sum, clip.handling
        return PixelHash(
            _digest(seen, 24), _digest((self.choosing, inputs, seed), 16), self.storing
        )

    def stored_anew(self, pixel_hash: str) -> str:
        """For the same frames in this format. Rows from before the column have no hash."""
        return pixel_hash and f"{pixel_hash.rpartition('-')[0]}-{self.storing}"


def _canonical(value: object) -> str:
    """The same after a trip through a manifest, in which 1 may have become 1.0."""
    return json.dumps(json.loads(msgspec.json.encode(value), parse_int=float), sort_keys=True)


def _digest(value: object, digits: int) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:digits]
