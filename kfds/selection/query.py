"""The frames that match a text."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kfds.common import extras
from kfds.common.arrays import Array, Pixels
from kfds.common.queries import MAX_QUERY_CHARACTERS, QUERY
from kfds.disk import locations
from kfds.errors import InputError, check_whole, network_errors
from kfds.selection.budget import Budget
from kfds.selection.method import BuiltIn, ClipFrames, Selection, View

if TYPE_CHECKING:  # `kfds list` works without torch
    from kfds.networks.text_image import TextImageNetwork

# Chosen on videos joined from MSVD clips: see docs/video-language.md.
ANY_TEXT = 0.7  # of the match with an empty text is taken off, since some frames match anything
NEIGHBOURS, SAME_SCENE_COSINE = 4, 0.8
REPEAT_COSINE = 0.98


@dataclass(frozen=True)
class Query(BuiltIn):
    summary = "the frames that match a text (extra: query)"
    score_name = "match with the text"
    default_budget = Budget("frames", 8)
    scan_fps = 1
    caches_descriptors = True
    chooses_with_network = True
    choosing_params = ("text", "cover")

    text: str | Sequence[str] | None = None  # None where each clip has its own
    cover: float = 0
    model: str = "hf-hub:timm/vit_base_patch32_clip_224.openai"
    size: int = 224
    weights_sha256: str | None = None  # of a folder's model, which may change under its name

    def __post_init__(self) -> None:
        check_whole("--param size", self.size, 32, 2048)
        if not (isinstance(self.cover, Real) and 0 <= self.cover <= 1):
            raise InputError(f"--param cover must be a number from 0 to 1, not {self.cover!r}.")
        plain = vars(self)  # the dataclass is frozen
        plain["model"] = str(self.model).removeprefix("local-dir:")
        if self.text is None:
            plain["uses_metadata"] = (QUERY,)
        else:
            plain["text"] = _checked_text(self.text)
        if ":" not in self.model or os.path.isdir(self.model):
            found = _weights_sha256(self.model)
            if self.weights_sha256 not in (None, found):
                raise InputError(f"{self.model} has other weights than the dataset was built with.")
            plain["weights_sha256"] = found

    def params(self) -> dict[str, Any]:
        params = super().params()
        return {name: params[name] for name in params if name != "weights_sha256" or params[name]}

    def view(self) -> View:
        return View(self.size, color=True)

    def needs_fit(self, budget: Budget) -> bool:
        extras.require("query")
        return False

    def setup_on(self, device: str | None) -> None:
        extras.require("query")
        from kfds.networks.text_image import loaded

        name = f"local-dir:{self.model}" if self.weights_sha256 else self.model
        with network_errors("query"):
            vars(self)["_network"] = loaded(name, self.weights_sha256, device)

    @property
    def network(self) -> "TextImageNetwork":
        network: TextImageNetwork = vars(self)["_network"]
        return network

    def describe(self, frames: Pixels) -> Array:
        with network_errors("query"):
            return self.network.of_frames(frames)

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        """With the text that it matches best, averaged over its neighbours in the same scene."""
        with network_errors("query"):
            texts = np.array([self.network.of_text(text) for text in self._texts(clip)])
            texts -= ANY_TEXT * self.network.of_text("")
        features = clip.descriptors.astype(np.float32)
        matches = (features @ texts.T).max(axis=1)
        sums, counts = matches.copy(), np.ones(len(clip))
        for step in range(1, NEIGHBOURS + 1):
            alike = np.vecdot(features[step:], features[:-step]) > SAME_SCENE_COSINE
            sums[step:] += alike * matches[:-step]
            sums[:-step] += alike * matches[step:]
            counts[step:] += alike
            counts[:-step] += alike
        return np.asarray(sums / counts)

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        picks = best_spread(clip, self.scores(clip, []), count, self.cover)
        parts = max(len(self.network.parts_of(text)) for text in self._texts(clip))
        return Selection(
            picks, note=f"its long text was read in {parts} parts" if parts > 1 else ""
        )

    def _texts(self, clip: ClipFrames) -> Sequence[str]:
        text = self.text or str(clip.metadata[QUERY])
        return [text] if isinstance(text, str) else text


def best_spread(clip: ClipFrames, scores: Array, count: int, cover: float) -> list[int]:
    """One by one, each weighed by `cover` between its score and its distance from those kept.

    A near-repeat of a kept frame is taken only when no other is left.
    """
    features, times = clip.descriptors.astype(np.float32), clip.timestamps
    worth = max(1 - cover, 1e-3) * (scores - scores.min()) / (np.ptp(scores) or 1)
    even_gap = (np.ptp(times) or 1) / count
    gaps, is_repeat, kept = np.ones(len(clip)), np.zeros(len(clip), bool), list[int]()
    for _ in range(count):
        values = worth + cover * gaps - 2 * is_repeat
        values[kept] = -np.inf
        kept.append(best := int(values.argmax()))
        gaps = np.minimum(gaps, abs(times - times[best]) / even_gap)
        is_repeat |= features @ features[best] > REPEAT_COSINE
        clip.heartbeat()
    return sorted(kept)


def _checked_text(given: object) -> str | list[str]:
    """A command line takes text=42 for a number."""
    texts = [str(text) for text in given] if isinstance(given, list | tuple) else [str(given)]
    if not texts or not all(0 < len(text.strip()) <= MAX_QUERY_CHARACTERS for text in texts):
        raise InputError(
            f"--param text must be a text of 1 to {MAX_QUERY_CHARACTERS:,} characters, or a list "
            "of them."
        )
    return texts if isinstance(given, list | tuple) else texts[0]


def _weights_sha256(folder: str) -> str:
    if not Path(folder, "open_clip_config.json").is_file():
        raise InputError(
            "--param model must be hf-hub:OWNER/NAME, ARCHITECTURE:WEIGHTS, or a folder with an "
            f"open_clip_config.json, not {folder!r}."
        )
    digest = hashlib.sha256()
    for path in sorted(Path(folder).iterdir()):
        if path.suffix in (".safetensors", ".bin", ".pth", ".json"):
            digest.update(bytes.fromhex(locations.sha256(str(path))))
    return digest.hexdigest()
