"""A method joined with its budget, its seed and what it has fitted."""

import dataclasses
import hashlib
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kfds.common.arrays import Array
from kfds.common.queries import ALL_CLASSES, QUERY
from kfds.common.text import option_name
from kfds.errors import InputError, check_choice
from kfds.options.building import (
    BudgetOptions,
    DatasetBudgetOptions,
    DecodingOptions,
    MethodOptions,
    Settings,
)
from kfds.selection.budget import COUNTED, Budget
from kfds.selection.custom import UserMethod, name_and_code
from kfds.selection.method import ClipFrames, Fitted, Method, Selection, filled
from kfds.selection.registry import METHODS, method_class, name_of

NEEDS_TEXT = "The method query needs a text, as in --param text='a dog jumps'."


@dataclass(frozen=True)
class Selector:
    name: str
    method: Method
    params: dict[str, Any]
    budget: Budget
    seed: int = 0
    fits: Sequence[Fitted] = ({},)  # on all of its sample; then without each part of that

    def among(self, clip: ClipFrames, places: Array, num_frames: int, at_most: bool) -> Selection:
        """For a clip of `num_frames`, of which the method sees only those at `places`.

        Unless the budget is `at_most`, other frames fill what those leave of it.
        """
        note = ""
        if self.budget.kind in COUNTED:
            count = self.budget.count(num_frames)
            chosen = _selection(self.method.choose(clip, min(count, len(clip))))
        else:
            chosen = _selection(self.method.choose_freely(clip, self.budget.value))
            count = self.budget.bound(len(chosen.indices), num_frames)
            if count != len(chosen.indices):
                note = f"{len(chosen.indices)} bounded to {count}"
                chosen = _selection(self.method.choose(clip, min(count, len(clip))))
        note = "; ".join(filter(None, (note, chosen.note)))
        count = min(count, len(clip)) if at_most else count
        whole = filled(places[chosen.indices].tolist(), count, num_frames, note)
        return dataclasses.replace(whole, threshold=chosen.threshold)

    def check_snap(self, decoding: DecodingOptions, shots: bool) -> None:
        if not decoding.snap:
            return
        if shots:
            raise InputError("--shots decodes every frame, so --snap would gain nothing.")
        looker = self.name if self.method.view() else decoding.skip and "--skip"
        if looker and not (decoding.scan_fps or self.method.scan_fps):
            raise InputError(f"{looker} looks at every frame: with --snap, give --scan-fps too.")

    @property
    def reads_queries(self) -> bool:
        return self.name == QUERY and self.params["text"] is None

    def check_text(self) -> None:
        """For a video that is in no table, and has no classes beside it."""
        if self.name == QUERY and self.params["text"] in (None, ALL_CLASSES):
            raise InputError(NEEDS_TEXT)

    def describing_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {k: value for k, value in params.items() if k not in self.method.choosing_params}

    @property
    def needs_fit(self) -> bool:
        return self.method.needs_fit(self.budget)

    @property
    def learns_labels(self) -> bool:
        return self.method.uses_label or (self.needs_fit and self.method.fits_on_labels)

    def fitted_for(self, part: int) -> Fitted:
        return self.fits[part if part < len(self.fits) else 0]

    @property
    def digest(self) -> str | None:
        """Tells versions of a user's method apart. For built-in ones, kfds's version does."""
        return self.method.digest if isinstance(self.method, UserMethod) else None

    def seed_for(self, key: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {key}".encode()).digest()[:8])

    def settings(self, **stored_options: Any) -> Settings:
        return Settings(
            method=self.name,
            budget=self.budget.options(),
            params=self.params,
            method_digest=self.digest,
            metadata_read=list(self.method.uses_metadata),
            **stored_options,
        )


def make_selector(
    method: Any = MethodOptions.method,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    **budget: Any,
) -> Selector:
    """Check a method, its parameters and its budget, as the user gave them."""
    name, made, params = _make_method(method, dict(params or {}))
    given = {k: v for k, v in vars(DatasetBudgetOptions(**budget)).items() if v is not None}
    bounds = given.pop("min_frames", None), given.pop("max_frames", None)
    if len(given) > 1:
        raise InputError(f"Give one budget, not {' and '.join(map(option_name, given))}.")
    kind, value = next(iter(given.items()), (made.default_budget.kind, made.default_budget.value))
    if given and kind not in made.budgets:
        allowed = " or ".join(map(option_name, made.budgets)) or "no budget"
        raise InputError(f"{name} takes {allowed}, not {option_name(kind)}.")
    return Selector(name, made, params, Budget(kind, value, *bounds), seed)


def selector_for(options: Any) -> Selector:
    """For options that include a method, a seed and a budget."""
    group = DatasetBudgetOptions if isinstance(options, DatasetBudgetOptions) else BudgetOptions
    return make_selector(options.method, options.params, options.seed, **options.values(group))


def name_and_parameters(method: Any) -> tuple[str, list[str]]:
    """Without making the method, which may need some of them."""
    name = name_of(method)
    if name is None and _is_users(method):
        name, code = name_and_code(method)
        return name, list(inspect.signature(code).parameters) if callable(code) else []
    name = name or method
    check_choice("--method", name, [*METHODS, "module:function"])
    return name, [field.name for field in dataclasses.fields(method_class(name))]


def _is_users(method: Any) -> bool:
    return callable(method) or isinstance(method, Method) or ":" in str(method)


def _make_method(method: Any, params: dict[str, Any]) -> tuple[str, Method, dict[str, Any]]:
    if name := name_of(method):
        method, params = name, method.params() | params
    if _is_users(method):
        users = UserMethod.of(method, params)
        return users.name, users, params
    known = name_and_parameters(method)[1]
    for name in params:
        if name not in known:
            allowed = f"the parameters {', '.join(known)}" if known else "no parameters"
            raise InputError(f"{method} takes {allowed}, not {name!r}.")
    made = method_class(method)(**params)
    return method, made, made.params()


def _selection(chosen: Selection | Iterable[int]) -> Selection:
    return chosen if isinstance(chosen, Selection) else Selection(list(chosen))
