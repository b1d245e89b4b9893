"""The cells of a comparison: a method at a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kfds.common.text import slug
from kfds.errors import InputError, check_choice
from kfds.selection.selector import make_selector, name_and_parameters

BASELINE = "uniform"


@dataclass(frozen=True)
class Cell:
    method: str
    kind: str = ""  # ratio or frames; nothing for `all`
    value: float = 0
    given: Any = field(default=None, compare=False)  # a user's function or object
    params: Mapping[str, Any] = field(default_factory=dict, compare=False)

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
        budget = {self.kind: self.value} if self.kind else {}
        if self.method == "fps" and self.kind == "frames":  # it takes no --frames, only bounds
            budget = {"min_frames": self.value, "max_frames": self.value}
        return {"method": self.given or self.method, "params": self.params, **budget}

    @property
    def learns_labels(self) -> bool:
        return make_selector(**self.build_options()).learns_labels


ALL = Cell("all")


def make_grid(
    methods: Sequence[Any],
    ratios: Sequence[float],
    frames: Sequence[int],
    params: Mapping[str, Any],
) -> list[Cell]:
    """Every method at every budget, always with the baseline; checked before any is built."""
    budgets = [("frames", k) for k in frames] + [("ratio", r) for r in ratios] or [("frames", 16)]
    named = {BASELINE: None} | dict(_named(method) for method in methods if method != "all")
    if len(named.keys() - {BASELINE}) < len({*map(_identity, methods)} - {BASELINE, "all"}):
        raise InputError("Two of the methods have the same name: make each a class of its own.")
    params_of = _shared_out(params, named)
    cells = [
        Cell(name, kind, value, given, params_of[name])
        for kind, value in budgets
        for name, given in named.items()
    ]
    if "all" in methods:
        cells.append(ALL)
    cells = list(dict.fromkeys(cells))
    for cell in cells:
        make_selector(**cell.build_options())
    return cells


def _shared_out(params: Mapping[str, Any], named: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each method's parameters. METHOD.NAME overrides NAME."""
    params_of: dict[str, dict[str, Any]] = {name: {} for name in named}
    for key in sorted(params, key=lambda key: "." in key):
        owner, _, param = key.rpartition(".")
        if owner:
            check_choice(f"The method in --param {key}", owner, named)
            takers = [owner]
        else:
            takers = [
                name for name in named if param in name_and_parameters(named[name] or name)[1]
            ]
        if not takers:
            raise InputError(f"None of the methods takes the parameter {key!r}: see kfds list.")
        for name in takers:
            params_of[name][param] = params[key]
    return params_of


def _named(method: Any) -> tuple[str, Any]:
    return (method, None) if isinstance(method, str) else (name_and_parameters(method)[0], method)


def _identity(method: Any) -> object:
    return method if isinstance(method, str) else id(method)
