"""What a selection method is given, and what it gives back."""

import dataclasses
import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.errors import check_whole
from kfds.selection.budget import COUNTED, Budget

Describer = Callable[[Pixels], Array]
Fitted = Mapping[str, Any]


@dataclass(frozen=True)
class View:
    """The upright, full-range frames that a method needs: uint8 [H, W], or [H, W, 3] RGB.

    Args:
        size: The side of a square, or with `square=False` a cap on the shorter side.
        color: RGB, not grey.
        square: Squeeze frames to a square. Otherwise they keep their shape.
    """

    size: int = 64
    color: bool = False
    square: bool = True

    def __post_init__(self) -> None:
        check_whole("size", self.size, 2, 4096)


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class ClipFrames:
    """One clip as a method sees it. Its length is its number of frames, N.

    Attributes:
        descriptors: [N, ...], what `describe` made of each frame; may be mapped from disk.
        timestamps: [N], seconds.
        seed: From the build's seed and the clip's key.
        heartbeat: To be called during long work, so that --timeout does not end it.
        fitted: What the method's `fit` returned.
        label: Its class's number, if the method `uses_label` and the clip is only for training.
            Otherwise -1.
        metadata: Those of its fields that the method names in `uses_metadata`.
    """

    descriptors: Array
    timestamps: Array
    seed: int = 0
    heartbeat: Callable[[], None] = _nothing
    fitted: Fitted = field(default_factory=dict)
    label: int = -1
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.timestamps)


class Excerpt(NamedTuple):
    """Consecutive frames of a training clip."""

    frames: ClipFrames
    label: int = -1
    group: str = ""
    continues: bool = False  # it starts in the middle of its clip
    weight: float = 1  # how many frames of its source each of its frames stands for
    stride: float = 1  # how many frames there are for each that --scan-fps lets the method see
    key: str = ""  # of its clip
    clip_frames: int = 0  # how many frames that has in all
    # Its clip's labels as start, end and class number, if the dataset has several or timed ones.
    segments: Sequence[tuple[float, float, int]] | None = None


@dataclass(frozen=True)
class Selection:
    indices: list[int]  # numbered in the clip, strictly increasing
    threshold: float | None = None
    note: str = ""


class Method(ABC):
    """A way to pick keyframes. Only `choose` is required.

    A build calls `setup` once in each worker, then `fit`, and then for each clip `describe` on
    its frames, a batch at a time, and `choose` on the result.
    """

    summary: ClassVar[str] = ""
    score_name: ClassVar[str] = ""
    budgets: ClassVar[tuple[str, ...]] = COUNTED
    default_budget: ClassVar[Budget] = Budget("frames", 16)
    batch_size: ClassVar[int] = 32  # the most frames that `describe` gets at once
    fit_sources: ClassVar[int] = 128  # the most videos that `fit` sees
    fits_on_labels: ClassVar[bool] = True  # so its dataset is for one fold
    fit_parts: ClassVar[int] = 1  # above 1, a clip is chosen by a fit without its group's part
    scan_fps: ClassVar[float | None] = None  # its default for --scan-fps
    avoids_blank: ClassVar[bool] = False  # it gets no blank frames, unless there are no others
    uses_seed: bool = False  # so an update selects again for a file that has been renamed
    uses_label: bool = False  # so its dataset is for one fold
    uses_metadata: Sequence[str] = ()  # the names of the fields that it reads

    # Whether descriptors are cached on disk, so that `setup` runs only if some are missing.
    # A user's method cannot ask for it, since kfds would not notice a change of its weights.
    caches_descriptors = False
    chooses_with_network = False  # so `setup` runs all the same
    # Those of its parameters that descriptors do not depend on. An update may change them.
    choosing_params = tuple[str, ...]()

    def view(self) -> View | None:
        """The frames to describe; None if their times are enough."""
        return View()

    def setup(self) -> None:  # noqa: B027
        """Load what is too large or too local to be sent to a worker, such as a network."""

    def setup_on(self, device: str | None) -> None:
        """Override this in place of `setup`, for a network that is to follow --device."""
        self.setup()

    def describe(self, frames: Pixels) -> Array:
        """uint8 [B, ...] frames of one clip, in order -> [B, ...] descriptors."""
        return frames

    def describer(self) -> Describer:
        """`describe` for a new clip. Override this instead, to keep state between batches."""
        return self.describe

    def fit(self, excerpts: Sequence[Excerpt], budget: Budget) -> Fitted:
        """Learn from a sample of the training split. The result is stored, so it must be JSON."""
        raise NotImplementedError

    def needs_fit(self, budget: Budget) -> bool:
        return type(self).fit is not Method.fit

    @abstractmethod
    def choose(self, clip: ClipFrames, count: int) -> Selection | Iterable[int]:
        """Exactly `count` different frames, where 1 <= count <= len(clip)."""

    def choose_freely(self, clip: ClipFrames, value: float) -> Selection | Iterable[int]:
        """As many frames as a budget that fixes no count gives; for methods that take one."""
        raise NotImplementedError

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array | None:
        """[N], what the method measured at each frame; NaN where it is undefined."""
        return None


@dataclass(frozen=True)
class BuiltIn(Method):
    """One of kfds's methods. Its fields are its `--param` parameters."""

    def view(self) -> View | None:
        return None

    def params(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def frame_by_frame(describe: Callable[[Pixels], Array]) -> Describer:
    return lambda frames: np.array([describe(frame) for frame in frames])


@dataclass(frozen=True)
class ThumbnailMethod(BuiltIn):
    """A method that works on square grey thumbnails."""

    size: int = 64

    def __post_init__(self) -> None:
        check_whole("--param size", self.size, 2, 256)

    def view(self) -> View:
        return View(self.size)


def filled(candidates: Iterable[int], count: int, num_frames: int, note: str = "") -> Selection:
    """The candidates, topped up to `count` by splitting the longest gap again and again."""
    kept = sorted(set(candidates))
    missing = count - len(kept)
    if not missing:
        return Selection(kept, note=note)
    gaps = [(left - right, left, right) for left, right in pairwise([-1, *kept, num_frames])]
    heapq.heapify(gaps)
    for _ in range(missing):
        _, left, right = heapq.heappop(gaps)
        middle = (left + right) // 2
        kept.append(middle)
        heapq.heappush(gaps, (left - middle, left, middle))
        heapq.heappush(gaps, (middle - right, middle, right))
    return Selection(sorted(kept), note=f"{note}; filled {missing}".removeprefix("; "))
