"""The selector that a dataset or a run records, to choose for other videos as its build did."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kfds.errors import InputError
from kfds.options.building import Settings
from kfds.selection.fingerprint import comparable
from kfds.selection.registry import METHODS
from kfds.selection.selector import Selector, make_selector
from kfds.store.header import Fit


def recorded_selector(
    built: Settings,
    fit: Fit,
    method: Any,
    budget: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
) -> Selector:
    """`method` is what the user has named, if any. A `budget` replaces or bounds the record's."""
    # The record may come from a stranger, so the function that it names is never imported unasked.
    if built.method not in METHODS and method is None:
        raise InputError(f"A user's method chose these keyframes: pass --method {built.method}.")
    if built.method in METHODS and method not in (None, built.method):
        raise InputError(f"--method must be the dataset's own, {built.method}, not {method!r}.")
    budget = dict(budget or {})
    if budget.keys() <= {"min_frames", "max_frames"}:
        budget = built.budget | budget
    params = dict(params or {})
    selector = make_selector(method or built.method, built.params | params, built.seed, **budget)
    if selector.describing_params(params):
        raise InputError("--like fixes the method's parameters.")
    if comparable(built.method_digest):
        same = selector.digest == built.method_digest
    else:
        same = selector.name.rpartition(":")[2] == built.method.rpartition(":")[2]
    if not same:
        raise InputError(f"{selector.name} is not the method that the dataset was built with.")
    return replace(selector, fits=fit.fits) if selector.needs_fit else selector
