"""How many frames a clip may keep."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

COUNTED = ("ratio", "frames")
Count = TypeVar("Count", int, float)


@dataclass(frozen=True)
class Budget:
    """`kind` is ratio, frames, threshold, dataset_ratio, fps, or none for `all`."""

    kind: str
    value: float = 0
    min_frames: int | None = None
    max_frames: int | None = None

    def count(self, num_frames: int) -> int:
        """K for a clip of `num_frames`, under a ratio or frames budget."""
        if self.kind == "frames":
            return self.bound(int(self.value), num_frames)
        # In floats, 0.35 × 90 falls just short of 31.5.
        return self.bound(int(Fraction(str(self.value)) * num_frames + Fraction(1, 2)), num_frames)

    def bound(self, count: Count, num_frames: int) -> Count:
        return min(max(count, self.min_frames or 1), self.max_frames or num_frames, num_frames)

    def options(self) -> dict[str, float]:
        """The keyword arguments that ask for this budget."""
        given = {
            self.kind: int(self.value) if self.kind == "frames" else float(self.value),
            "min_frames": self.min_frames and int(self.min_frames),
            "max_frames": self.max_frames and int(self.max_frames),
        }
        return {name: v for name, v in given.items() if v is not None and name != "none"}
