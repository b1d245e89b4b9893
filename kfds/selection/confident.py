"""The frames whose class a small classifier is surest of.

The idea is that of SCSampler (Korbar et al., 2019) and SMART (Gowda et al., 2021).
"""

import math
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kfds.common import extras
from kfds.common.arrays import Array, Pixels, in_parts, unit
from kfds.errors import InputError, check_whole, network_errors
from kfds.selection import moments
from kfds.selection.budget import Budget
from kfds.selection.method import BuiltIn, ClipFrames, Excerpt, Fitted, Selection, View
from kfds.selection.moments import RIDGE

if TYPE_CHECKING:  # `kfds list` works without torch
    from kfds.networks.backbone import FrameNetwork

# Chosen on UCF101 clips set among others, by the share of picks that fall in the action.
TELLING_SHARE = 0.2  # of a clip's frames, which keep its label in the second round
ANY_CLASS = 0.5  # how much it counts that a frame shows some class, and not background
REPEAT_COSINE = 0.97
BLOCK = 256  # frames or clips at a time, so that neither is ever copied whole


@dataclass(frozen=True)
class Confident(BuiltIn):
    summary = "the frames that a classifier, taught by the labels, is surest of (extra: train)"
    score_name = "score of the likeliest class"
    default_budget = Budget("frames", 4)
    fit_sources = 4096
    fit_parts = 5
    scan_fps = 2
    avoids_blank = True
    caches_descriptors = True

    backbone: str = "mobilenetv3_small_100.lamb_in1k"
    size: int = 128

    def __post_init__(self) -> None:
        check_whole("--param size", self.size, 32, 2048)
        # A folder's weights could change under the probe, and its path would be published.
        if not isinstance(self.backbone, str) or self.backbone.lower().startswith("local"):
            raise InputError(
                f"--param backbone must be a timm name or hf-hub:OWNER/NAME, not {self.backbone!r}."
            )

    def view(self) -> View:
        return View(self.size, color=True)

    def needs_fit(self, budget: Budget) -> bool:
        extras.require("train")
        return True

    def setup_on(self, device: str | None) -> None:
        from kfds.networks.backbone import Backbone, FrameNetwork, pick_device

        backbone = Backbone(name=self.backbone, image_size=self.size)
        with network_errors("confident"):
            # Not a field of the dataclass, because every field is a --param.
            vars(self)["network"] = FrameNetwork(backbone, None, pick_device(device))

    def describe(self, frames: Pixels) -> Array:
        import torch

        network: FrameNetwork = vars(self)["network"]
        with network_errors("confident"):
            return network.frozen(torch.from_numpy(frames))

    def fit(self, excerpts: Sequence[Excerpt], budget: Budget) -> Fitted:
        """Ridge regression from each frame to its clip's class, in which classes weigh alike.

        A label may be true of only a few frames. So a second round learns from those that the
        first found most telling, and takes the rest for background. Timed labels need no guess.
        """
        if any(map(moments.has_moments, excerpts)):
            mean, weights = moments.fit_probe(excerpts)
            return {"mean": _as_text(mean), "weights": _as_text(weights), "timed": True}
        classes = defaultdict(list)
        for excerpt in excerpts:
            for label in {excerpt.label, *(label for _, _, label in excerpt.segments or ())} - {-1}:
                classes[label].append(excerpt.frames.descriptors)
        means = np.array([_mean(map(unit, clips)) for clips in classes.values()])
        mean = means.mean(axis=0)
        covariance = sum(map(_moments, classes.values())) / len(classes) - np.outer(mean, mean)
        penalty = RIDGE * np.trace(covariance) / len(mean) + 1e-6
        inverse = np.linalg.inv(covariance + penalty * np.eye(len(mean))) / len(classes)
        telling = [
            _mean(_most_telling(unit(clip), direction) for clip in clips)
            for clips, direction in zip(classes.values(), (means - mean) @ inverse, strict=True)
        ]
        weights = (telling - mean) @ inverse
        weights += ANY_CLASS * weights.sum(axis=0)
        return {"mean": _as_text(mean), "weights": _as_text(weights.T)}

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array:
        return np.concatenate([block.max(axis=1) for block in _class_scores(clip)])

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        """The surest first. A near-repeat of a kept frame waits until no other is left."""
        order: Iterable[int]
        surest_of_a_class = set()  # kept however alike they look
        if clip.fitted.get("timed"):
            scores = np.concatenate(list(_class_scores(clip)))
            order, surest_of_a_class = moments.class_by_class(scores), set(scores.argmax(axis=0))
        else:
            order = np.argsort(-self.scores(clip, []), kind="stable").tolist()
        kept: list[int] = []
        repeats: list[int] = []
        looks = np.empty((count, clip.descriptors.shape[1]), np.float32)
        for index in order:
            looks[len(kept)] = look = unit(clip.descriptors[index])
            is_repeat = (looks[: len(kept)] @ look > REPEAT_COSINE).any()
            (repeats if is_repeat and index not in surest_of_a_class else kept).append(index)
            if len(kept) == count:
                return Selection(sorted(kept))
            clip.heartbeat()
        missing = count - len(kept)
        return Selection(sorted(kept + repeats[:missing]), note=f"{missing} near-repeats")


def _class_scores(clip: ClipFrames) -> Iterator[Array]:
    """[frames, classes], a block at a time."""
    features, timed = clip.descriptors, clip.fitted.get("timed")
    width = features.shape[1] * (moments.VIEWS if timed else 1)
    mean, weights = (_from_text(clip, name, width) for name in ("mean", "weights"))
    blocks = np.split(np.arange(len(clip)), range(BLOCK, len(clip), BLOCK))
    inputs = (unit(features[block]) for block in blocks)
    if timed:
        clip_mean = np.sum([block.sum(axis=0) for block in inputs], axis=0) / len(clip)
        inputs = (moments.in_context(features, block, clip_mean) for block in blocks)
    return ((block - mean.T) @ weights for block in inputs)


def _mean(clips: Iterable[Array]) -> Array:
    """The mean of their frames, with clips weighing alike."""
    return np.asarray(np.mean([clip.mean(axis=0) for clip in clips], axis=0, dtype=float))


def _moments(clips: list[Array]) -> Array:
    """The mean of their frames' outer products, with clips weighing alike."""
    blocks = (
        np.concatenate([unit(clip) / len(clip) ** 0.5 for clip in part])
        for part in in_parts(clips, BLOCK)
    )
    return np.asarray(sum(block.T @ block for block in blocks) / len(clips), float)


def _most_telling(features: Array, direction: Array) -> Array:
    count = math.ceil(TELLING_SHARE * len(features))
    return np.asarray(features[np.argsort(-(features @ direction), kind="stable")[:count]])


def _as_text(array: Array) -> str:
    """Base64 of float16, which takes a seventh of the space of JSON numbers."""
    return b64encode(array.astype("<f2").tobytes()).decode()


def _from_text(clip: ClipFrames, name: str, rows: int) -> Array:
    try:
        values = np.frombuffer(b64decode(clip.fitted[name]), "<f2")
        return values.reshape(rows, -1).astype(np.float32)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("The stored classifier is damaged, or is not this network's.") from error
