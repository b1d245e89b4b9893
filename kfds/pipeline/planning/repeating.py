"""An update repeats the options of its dataset's build, so that none can be forgotten."""

from itertools import takewhile
from typing import Any

from kfds.errors import InputError
from kfds.options.building import BuildOptions, StoredOptions
from kfds.selection.method import Method
from kfds.selection.registry import METHODS
from kfds.selection.selector import name_and_parameters
from kfds.sources.labels import ClassList
from kfds.sources.private import HIDDEN_TEMPLATE
from kfds.sources.recipe import load_recipe
from kfds.store.header import Header, Origin

BUDGETS = {"ratio", "frames", "threshold", "fps", "dataset_ratio"}
SPLITTINGS = {"holdout", "kfold"}


def with_options_of(dataset: Header, options: BuildOptions, out: str) -> BuildOptions:
    given, settings = options.given(), dataset.settings
    repeated: dict[str, Any] = settings.values(StoredOptions) | {"size": settings.size or "native"}
    repeated |= _method_options(dataset, given)
    if options.anonymize and not settings.anonymize:  # it keeps only the fields named with it
        del repeated["metadata"]
    for alternatives in (BUDGETS, SPLITTINGS):
        if given.keys() & alternatives:
            repeated = {name: repeated[name] for name in repeated.keys() - alternatives}
    merged: dict[str, Any] = repeated | given | {"out": out, "recipe": options.recipe}
    merged["encoding"] = (
        options.encoding or "".join(_words_after("--encoding", dataset.origin)) or None
    )
    merged["params"] = repeated.get("params", {}) | dict(options.params or {})
    if load_recipe(options.recipe).layout == "table":
        if settings.anonymize and dataset.versions.get("kfds") == "0.2.0" and not options.anonymize:
            raise InputError(
                "kfds 0.2.0 kept no record of an anonymized dataset's --columns and --class-names: "
                "repeat any that it was built with, and pass --anonymize."
            )
        merged["columns"] = _columns(dataset.origin) | dict(options.columns or {})
        for role, column in merged["columns"].items():
            if column == HIDDEN_TEMPLATE:
                raise InputError(
                    f"An anonymized dataset keeps no template, so give --columns {role}=... again."
                )
    return BuildOptions.passed(merged)


def class_list_of(origin: Origin) -> ClassList | None:
    """What --class-names gave when the dataset was built."""
    if not (file_names := _words_after("--class-names", origin)):
        return None
    if not origin.class_numbers:
        raise InputError(
            "An earlier kfds built this dataset, and kept no copy of its list of classes: give "
            f"--class-names {file_names[0]} once more."
        )
    return ClassList(file_names[0], {number: name for name, number in origin.class_numbers.items()})


def _method_options(dataset: Header, given: dict[str, Any]) -> dict[str, Any]:
    settings, method = dataset.settings, given.get("method")
    # A manifest may come from a stranger, so the function that it names is never imported unasked.
    if method is None and settings.method not in METHODS:
        raise InputError(f"A user's method chose these keyframes: pass --method {settings.method}.")
    if method is not None and name_and_parameters(method)[0] != settings.method:
        return {}
    params = {} if isinstance(method, Method) else settings.params  # an object has them already
    return {"method": settings.method, "params": params, **settings.budget}


def _columns(origin: Origin) -> dict[str, str]:
    pairs = (word.partition("=") for word in _words_after("--columns", origin))
    return {role: column for role, _, column in pairs}


def _words_after(flag: str, origin: Origin) -> list[str]:
    if flag not in origin.arguments:
        return []
    following = origin.arguments[origin.arguments.index(flag) + 1 :]
    return list(takewhile(lambda word: word not in ("--encoding", "--class-names"), following))
