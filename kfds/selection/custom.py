"""A user's function or Method, whose faults are reported under its name."""

import copy
import inspect
import json
import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from kfds.common.arrays import Array, Pixels
from kfds.errors import Drop, InputError, MethodError
from kfds.selection.budget import Budget
from kfds.selection.fingerprint import fingerprint
from kfds.selection.method import ClipFrames, Describer, Excerpt, Fitted, Method, Selection, View

Function = TypeVar("Function", bound=Callable[..., Any])


def needs(
    *, size: int = 64, color: bool = False, square: bool = True
) -> Callable[[Function], Function]:
    """Declare the frames that a selection function receives; otherwise they are 64 × 64 and grey.

    Args:
        size: The side of a square, or with `square=False` a cap on the shorter side.
        color: RGB, not grey.
        square: Squeeze frames to a square. Otherwise they keep their shape.
    """
    view = View(size, color, square)

    def declare(function: Function) -> Function:
        vars(function)["kfds_view"] = view
        return function

    return declare


class FunctionMethod(Method):
    """Calls `function(frames, k, **params)`, adding `timestamps` and `rng` if it names them."""

    def __init__(self, function: Callable[..., Any], params: dict[str, Any]) -> None:
        self.function, self.params = function, params
        signature = inspect.signature(function)
        self.wants = [extra for extra in ("timestamps", "rng") if extra in signature.parameters]
        self.uses_seed = "rng" in self.wants
        signature.bind("frames", "k", **dict.fromkeys(self.wants), **params)

    def view(self) -> View:
        return getattr(self.function, "kfds_view", View())

    def choose(self, clip: ClipFrames, count: int) -> Iterable[int]:
        offered = {"timestamps": clip.timestamps.copy(), "rng": np.random.default_rng(clip.seed)}
        extras = {name: offered[name] for name in self.wants}
        chosen: Iterable[int] = self.function(clip.descriptors, count, **extras, **self.params)
        return chosen


class UserMethod(Method):
    """Stands between kfds and the user's code, and checks all that comes back."""

    def __init__(self, name: str, inner: Method) -> None:
        self.name, self.inner = name, inner
        self.digest = fingerprint(inner, re.split("[.:]", name)[0])
        for setting in inspect.get_annotations(Method):
            setattr(self, setting, getattr(inner, setting))
        if isinstance(self.uses_metadata, str):
            self.uses_metadata = [self.uses_metadata]

    @classmethod
    def of(cls, given: Any, params: dict[str, Any]) -> "UserMethod":
        """`given` is a function, a Method, a Method's class, or module:name for any of those."""
        name, given = name_and_code(given)
        if isinstance(given, Method):
            if params:
                raise InputError(f"{name} is an object: give it its parameters when you make it.")
            return cls(name, given)
        is_class = isinstance(given, type) and issubclass(given, Method)
        try:
            json.dumps(params)  # they go into the manifest
            return cls(name, given(**params) if is_class else FunctionMethod(given, params))
        except (TypeError, ValueError) as error:
            takes = "define choose, and take" if is_class else "take (frames, k) and"
            raise InputError(
                f"{name} must {takes} the given parameters, as JSON values: {error}."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker imports the method's module anew, and so misses what this process changed in
        it, or has not reloaded. For that case the module's contents go along."""
        import cloudpickle

        module, contents = sys.modules.get(self.name.partition(":")[0]), None
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            with suppress(Exception):  # it may hold anything
                contents = cloudpickle.dumps(self.inner)
            cloudpickle.unregister_pickle_by_value(module)
        return _received, (self.name, self.inner, self.digest, contents)

    def view(self) -> View | None:
        with self._blamed():
            view = self.inner.view()
        if view is not None and not isinstance(view, View):
            raise MethodError(f"The method {self.name} must give a kfds.View, not {view!r}.")
        return view

    def setup_on(self, device: str | None) -> None:
        self.inner = copy.copy(self.inner)  # the user's object keeps its fingerprint
        with self._blamed():
            self.inner.setup_on(device)

    def describer(self) -> Describer:
        with self._blamed():
            describe = self.inner.describer()

        def checked(frames: Pixels) -> Array:
            with self._blamed():
                described = np.asarray(describe(frames))
            if described.shape[:1] != (len(frames),) or described.dtype.hasobject:
                raise MethodError(
                    f"The method {self.name} must describe {len(frames)} frames by as many rows "
                    f"of numbers, not by {described.dtype} {list(described.shape)}."
                )
            return described

        return checked

    def needs_fit(self, budget: Budget) -> bool:
        return self.inner.needs_fit(budget)

    def fit(self, excerpts: Sequence[Excerpt], budget: Budget) -> Fitted:
        with self._blamed():
            fitted = self.inner.fit(excerpts, budget)
        try:  # as a rerun or `predict` will read it
            return {**json.loads(json.dumps(fitted, default=_listed, allow_nan=False))}
        except (TypeError, ValueError, AttributeError) as error:
            raise MethodError(
                f"The method {self.name} must fit a dict of JSON values or arrays: {error}."
            ) from error

    def choose(self, clip: ClipFrames, count: int) -> Selection:
        return self._checked(lambda: self.inner.choose(clip, count), count, len(clip))

    def choose_freely(self, clip: ClipFrames, value: float) -> Selection:
        return self._checked(lambda: self.inner.choose_freely(clip, value), None, len(clip))

    def scores(self, clip: ClipFrames, indices: list[int]) -> Array | None:
        with self._blamed():
            scores = self.inner.scores(clip, indices)
            return None if scores is None else np.asarray(scores, float).reshape(len(clip))

    def _checked(self, choose: Callable[[], Any], count: int | None, num_frames: int) -> Selection:
        with self._blamed(Drop):
            returned = choose()
            if isinstance(returned, Iterator | set):
                returned = list(returned)
        selection = returned if isinstance(returned, Selection) else Selection(returned)
        indices = np.empty(0)
        with suppress(TypeError, ValueError):
            indices = np.asarray(selection.indices)
        if not (
            indices.shape == (count or max(indices.size, 1),)
            and indices.dtype.kind in "iu"
            and len(np.unique(indices)) == len(indices)
            and 0 <= indices.min() <= indices.max() < num_frames
        ):
            raise MethodError(
                f"The method {self.name} must return {count or 'some'} different whole numbers "
                f"from 0 to {num_frames - 1}, not {' '.join(repr(returned).split())[:120]}."
            )
        return Selection(sorted(map(int, indices)), selection.threshold, selection.note)

    @contextmanager
    def _blamed(self, *allowed: type[Exception]) -> Iterator[None]:
        try:
            yield
        except allowed:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            here = os.path.dirname(__file__)
            place = next((f for f in frames if os.path.dirname(f.filename) != here), frames[-1])
            raise MethodError(
                f"The method {self.name} raised {type(error).__name__}: {error} "
                f"({os.path.basename(place.filename)}, line {place.lineno})."
            ) from error


def name_and_code(given: Any) -> tuple[str, Any]:
    if isinstance(given, str):
        return given, _imported(given)
    named = given if hasattr(given, "__name__") else type(given)
    return f"{named.__module__}:{named.__name__}", given


def _listed(array: Array) -> Any:
    return array.tolist()


def _received(name: str, inner: Method, digest: str, contents: bytes | None) -> UserMethod:
    method = UserMethod(name, inner)
    if contents is not None and method.digest != digest:
        method.inner = pickle.loads(contents)
    return method


def _imported(name: str) -> Any:
    module, _, attribute = name.rpartition(":")
    if os.getcwd() not in sys.path:  # a console script does not look there by itself
        sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), attribute)
    except Exception as error:
        raise InputError(
            f"--method {name} must be module:function, with the module installed or in the "
            f"current folder ({type(error).__name__}: {error})."
        ) from error
