"""The methods by name, and a method joined with its budget."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from kfds.errors import InputError, check_choice
from kfds.selection.budget import COUNTED, Budget
from kfds.selection.custom import UserMethod
from kfds.selection.method import Footage, Method, Selection
from kfds.text import option_name

# Named, not imported: some methods need OpenCV or SciPy, which are slow to load.
METHODS = {
    "norm_rows": "distances.NormRows",
    "norm_cols": "distances.NormCols",
    "euclidean": "distances.Euclidean",
    "eigen_max": "distances.EigenMax",
    "eigen_sum": "distances.EigenSum",
    "action_template": "action_template.ActionTemplate",
    "optical_flow": "optical_flow.OpticalFlow",
    "motion": "motion.Motion",
    "medoids": "medoids.Medoids",
    "fps": "fps.Fps",
    "uniform": "baselines.Uniform",
    "random": "baselines.Random",
    "all": "baselines.All",
}

MethodSpec = str | Callable[..., Any]


def method_class(name: str) -> type[Method]:
    module, _, attribute = METHODS[name].partition(".")
    found: type[Method] = getattr(import_module(f"kfds.selection.{module}"), attribute)
    return found


@dataclass(frozen=True)
class Selector:
    name: str
    method: Method
    budget: Budget
    seed: int = 0

    def __call__(self, clip: Footage) -> Selection:
        if self.budget.kind in COUNTED:
            return self.method.choose(clip, self.budget.count(len(clip)))
        selection = self.method.choose_freely(clip, self.budget.value)
        count = self.budget.bound(len(selection.indices), len(clip))
        if count == len(selection.indices):
            return selection
        bounded = self.method.choose(clip, count)
        note = f"{len(selection.indices)} bounded to {count}; {bounded.note}".removesuffix("; ")
        return dataclasses.replace(bounded, note=note)

    def seed_for(self, key: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {key}".encode()).digest()[:8])

    def at_threshold(self, threshold: float) -> "Selector":
        budget = dataclasses.replace(self.budget, kind="threshold", value=threshold)
        return dataclasses.replace(self, budget=budget)


def make_selector(
    method: MethodSpec,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    *,
    min_frames: int | None = None,
    max_frames: int | None = None,
    **budgets: float | None,
) -> Selector:
    """Check a method, its parameters and its budget, as the user gave them."""
    name, made = _make_method(method, dict(params or {}))
    given = {kind: value for kind, value in budgets.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"Give one budget, not {' and '.join(map(option_name, given))}.")
    kind, value = next(iter(given.items()), (made.default_budget.kind, made.default_budget.value))
    if given and kind not in made.budgets:
        allowed = " or ".join(map(option_name, made.budgets)) or "no budget"
        raise InputError(f"{name} takes {allowed}, not {option_name(kind)}.")
    return Selector(name, made, Budget(kind, value, min_frames, max_frames), seed)


def _make_method(method: MethodSpec, params: dict[str, Any]) -> tuple[str, Method]:
    if callable(method) or (isinstance(method, str) and ":" in method):
        user_method = UserMethod.of(method, params)
        return user_method.name, user_method
    check_choice("--method", method, [*METHODS, "module:function"])
    cls = method_class(method)
    known = [field.name for field in dataclasses.fields(cls)]
    for name in params:
        if name not in known:
            allowed = f"the parameters {', '.join(known)}" if known else "no parameters"
            raise InputError(f"{method} takes {allowed}, not {name!r}.")
    return method, cls(**params)
