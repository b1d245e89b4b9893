"""The cells of a comparison: a method at a budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kfds.errors import InputError
from kfds.selection.selector import make_selector
from kfds.text import slug

BASELINE = "uniform"


@dataclass(frozen=True)
class Cell:
    method: str
    kind: str = ""  # ratio or frames; nothing for `all`
    value: float = 0
    given: Any = field(default=None, compare=False)  # a user's function or object

    @property
    def budget(self) -> str:
        if self.kind == "frames":
            return f"{self.value} frames"
        return f"ratio {self.value:g}" if self.kind else "every frame"

    @property
    def name(self) -> str:
        return f"{slug(self.method, 100)}-{self.budget.replace(' ', '-')}"

    @property
    def baseline(self) -> "Cell | None":
        if self.method in (BASELINE, "all"):
            return None
        return Cell(BASELINE, self.kind, self.value)

    def build_options(self) -> dict[str, Any]:
        if (self.method, self.kind) == ("fps", "frames"):  # its ticks, held to the same cost
            return {"method": "fps", "min_frames": self.value, "max_frames": self.value}
        return {"method": self.given or self.method} | (
            {self.kind: self.value} if self.kind else {}
        )


ALL = Cell("all")


def make_grid(methods: Sequence[Any], ratios: Sequence[float], frames: Sequence[int]) -> list[Cell]:
    """Every method at every budget, always with the baseline; checked before any is built."""
    budgets = [("frames", k) for k in frames] + [("ratio", r) for r in ratios] or [("frames", 16)]
    named = {BASELINE: None} | dict(_named(method) for method in methods if method != "all")
    if len(named.keys() - {BASELINE}) < len({*map(_identity, methods)} - {BASELINE, "all"}):
        raise InputError("Two of the methods have the same name: make each a class of its own.")
    cells = [
        Cell(name, kind, value, given) for kind, value in budgets for name, given in named.items()
    ]
    cells = list(dict.fromkeys(cells + [ALL] * ("all" in methods)))
    for cell in cells:
        make_selector(**cell.build_options())
    return cells


def _named(method: Any) -> tuple[str, Any]:
    return (method, None) if isinstance(method, str) else (make_selector(method).name, method)


def _identity(method: Any) -> object:
    return method if isinstance(method, str) else id(method)
