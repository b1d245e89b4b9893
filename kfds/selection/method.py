"""What a selection method is given, and what it gives back."""

import dataclasses
import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from kfds.arrays import Array, Pixels
from kfds.errors import check_whole
from kfds.selection.budget import COUNTED, Budget

Describer = Callable[[Pixels], Array]


@dataclass(frozen=True)
class View:
    """The upright, full-range frames that a method needs: uint8 [H, W], or [H, W, 3] RGB.

    `size` is the side of a square, or with `square=False` a cap on the shorter side.
    """

    size: int = 64
    color: bool = False
    square: bool = True


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Footage:
    """One clip as a method sees it."""

    rows: Array  # [N, ...], a row per frame from the method's describer; may be mapped from disk
    timestamps: Array  # [N], seconds
    seed: int = 0
    tick: Callable[[], None] = _nothing  # to be called during long work, as a sign of life

    def __len__(self) -> int:
        return len(self.timestamps)


class Excerpt(NamedTuple):
    """Consecutive frames of a training clip."""

    footage: Footage
    continues: bool = False  # it starts in the middle of its clip
    weight: float = 1  # how many frames of the training split each of its frames stands for


@dataclass(frozen=True)
class Selection:
    indices: list[int]  # numbered in the clip, strictly increasing
    threshold: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Method(ABC):
    """A way to pick keyframes. The fields of a subclass are its `--param` parameters."""

    summary: ClassVar[str]
    score_name: ClassVar[str] = ""
    budgets: ClassVar[tuple[str, ...]] = COUNTED
    default_budget: ClassVar[Budget] = Budget("frames", 16)

    def view(self) -> View | None:
        """The frames to show to the describer, or None if times are enough."""
        return None

    def describer(self) -> Describer:
        """A new function that turns each frame of one clip, in order, into its row."""
        return lambda frame: frame

    @abstractmethod
    def choose(self, clip: Footage, count: int) -> Selection:
        """Exactly `count` frames, where 1 <= count <= len(clip)."""

    def choose_freely(self, clip: Footage, value: float) -> Selection:
        """As many frames as a budget that fixes no count gives; for methods that take one."""
        raise NotImplementedError

    def scores(self, clip: Footage, indices: list[int]) -> Array | None:
        """[N], what the method measured at each frame; NaN where it is undefined."""
        return None

    def params(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def digest(self) -> str | None:
        """Tells versions of a method apart, where the version of kfds does not."""
        return None


@dataclass(frozen=True)
class ThumbnailMethod(Method):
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
