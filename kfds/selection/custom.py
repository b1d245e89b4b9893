"""A user's function as a method."""

import inspect
import json
import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from kfds.errors import InputError, MethodError, check_whole
from kfds.selection.fingerprint import fingerprint
from kfds.selection.method import Footage, Method, Selection, View

Function = TypeVar("Function", bound=Callable[..., Any])


def needs(
    *, size: int = 64, color: bool = False, square: bool = True
) -> Callable[[Function], Function]:
    """Declare the frames that a selection function receives.

    They are `size` × `size`, or with `square=False` keep their shape, with the shorter side
    capped at `size`. Without this decorator they are 64 × 64 and grey.
    """
    check_whole("size", size, 2, 4096)

    def declare(function: Function) -> Function:
        vars(function)["kfds_view"] = View(size, color, square)
        return function

    return declare


@dataclass(frozen=True)
class UserMethod(Method):
    """Calls `function(frames, k, **params)`, adding `timestamps` and `rng` if it names them."""

    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]
    wants: tuple[str, ...]

    @classmethod
    def of(cls, method: str | Callable[..., Any], params: dict[str, Any]) -> "UserMethod":
        if isinstance(method, str):
            name, function = method, _import_function(method)
        else:
            named = method if hasattr(method, "__name__") else type(method)
            name, function = f"{named.__module__}:{named.__name__}", method
        try:
            signature = inspect.signature(function)
            wants = tuple(extra for extra in ("timestamps", "rng") if extra in signature.parameters)
            signature.bind("frames", "k", **dict.fromkeys(wants), **params)
            json.dumps(params)  # they go into the manifest
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must take (frames, k) and the given parameters, as JSON values: {error}."
            ) from error
        return cls(name, function, params, wants)

    def view(self) -> View:
        return getattr(self.function, "kfds_view", View())

    def params(self) -> dict[str, Any]:
        return self.arguments

    def digest(self) -> str:
        return fingerprint(self.function, re.split("[.:]", self.name)[0])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker imports the function's module anew, and so misses what this process changed
        in it, or has not reloaded. For that case the module's contents go along."""
        import cloudpickle

        module, contents = sys.modules.get(self.name.partition(":")[0]), None
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            with suppress(Exception):  # it may hold anything
                contents = cloudpickle.dumps(self.function)
            cloudpickle.unregister_pickle_by_value(module)
        fields = self.name, self.function, self.arguments, self.wants
        return _received, (fields, self.digest(), contents)

    def choose(self, clip: Footage, count: int) -> Selection:
        offered = {"timestamps": clip.timestamps.copy(), "rng": np.random.default_rng(clip.seed)}
        extras = {name: offered[name] for name in self.wants}
        try:
            returned = self.function(clip.rows, count, **extras, **self.arguments)
            if inspect.isgenerator(returned) or isinstance(returned, set):
                returned = list(returned)
        except Exception as error:
            raise MethodError(f"The method {self.name} raised {_describe(error)}.") from error
        return Selection(self._checked(returned, count, len(clip)))

    def _checked(self, returned: Any, count: int, num_frames: int) -> list[int]:
        indices = np.empty(0)
        with suppress(TypeError, ValueError):
            indices = np.asarray(returned)
        if not (
            indices.shape == (count,)
            and indices.dtype.kind in "iu"
            and len(np.unique(indices)) == count
            and 0 <= indices.min() <= indices.max() < num_frames
        ):
            raise MethodError(
                f"The method {self.name} must return {count} different whole numbers from 0 to "
                f"{num_frames - 1}, not {' '.join(repr(returned).split())[:120]}."
            )
        return sorted(map(int, indices))


def _received(fields: tuple[Any, ...], digest: str, contents: bytes | None) -> UserMethod:
    method = UserMethod(*fields)
    if contents is None or method.digest() == digest:
        return method
    return replace(method, function=pickle.loads(contents))


def _import_function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.rpartition(":")
    if os.getcwd() not in sys.path:  # a console script does not look there by itself
        sys.path.append(os.getcwd())
    try:
        function: Callable[..., Any] = getattr(import_module(module), attribute)
    except Exception as error:
        raise InputError(
            f"--method {name} must be module:function, with the module installed or in the "
            f"current folder ({type(error).__name__}: {error})."
        ) from error
    return function


def _describe(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = frames[min(1, len(frames) - 1)]  # the first frame is the call in this module
    return f"{type(error).__name__}: {error} ({os.path.basename(own.filename)}, line {own.lineno})"
