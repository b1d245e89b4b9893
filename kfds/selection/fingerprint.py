"""A hash of what a user's function will do: its code, and every value that it can reach.

Pickles will not serve. They name a module's functions without their code, and their bytes differ
from one process to the next.
"""

import ast
import hashlib
import inspect
import io
import logging
import os
import random
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kfds.selection.imports import LIBRARY_FOLDERS, imported, sources_reached

SCHEME = sys.implementation.cache_tag  # bytecode differs between versions of Python
PLAIN = (bool, int, float, complex, str, type(None), range)
# Their state differs from one run of the same program to the next.
UNSTEADY = (logging.Logger, io.IOBase, random.Random, np.random.RandomState, type(os.environ))
CLASS_BOOKKEEPING = ("__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__")


def fingerprint(value: object, package: str) -> str:
    """Installed libraries count by name alone, except for `package`, which is the value's own."""
    return f"{SCHEME}:{_Hasher(package).digest(value).hex()[:16]}"


def comparable(recorded: str | None) -> bool:
    """Whether a fingerprint from a file was made as this Python would make it."""
    return recorded is not None and recorded.startswith(f"{SCHEME}:")


class _Hasher:
    def __init__(self, package: str) -> None:
        self.package = package
        # Digests by id. Each object is kept alive here, so that its id is not reused.
        self.seen: dict[int, tuple[bytes, object]] = {}

    def digest(self, value: Any) -> bytes:
        if type(value) in PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self.seen:
            self.seen[id(value)] = b"a cycle", value
            hasher = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                hasher.update(part if type(part) is bytes else self.digest(part))
            self.seen[id(value)] = hasher.digest(), value
        return self.seen[id(value)][0]

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (tuple, list):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(_Hasher(self.package).digest(item) for item in value)
        elif isinstance(value, bytes | bytearray):
            yield bytes(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (str(value.dtype), value.shape, value.tobytes())
        elif "torch" in sys.modules and sys.modules["torch"].is_tensor(value):
            yield value.detach().cpu().double().numpy()  # its own pickle holds an address
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if _is_users(vars(value), self.package):
                yield sources_reached(_file_of(vars(value)))
        elif isinstance(value, np.random.Generator):
            seed = getattr(value.bit_generator.seed_seq, "entropy", None)
            # A seed of over 64 bits was drawn by the system, and differs from run to run.
            yield None if isinstance(seed, int) and seed >> 64 else seed
        elif isinstance(value, FunctionType):
            yield from _function_parts(value, self.package)
        elif isinstance(value, type):
            yield from _class_parts(value, self.package)
        elif isinstance(value, property | cached_property):
            yield value.fget if isinstance(value, property) else value.func
        elif not isinstance(value, UNSTEADY):
            yield from _object_parts(value)


def _function_parts(function: FunctionType, package: str) -> Iterator[Any]:
    yield function.__qualname__
    yield getattr(function, "__wrapped__", None), dict(getattr(function, "registry", {}))
    if not _is_users(function.__globals__, package):
        return
    code = function.__code__
    yield from (code, function.__defaults__, function.__kwdefaults__, vars(function))
    names = sorted(_names(code))
    reached = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            reached.append(cell.cell_contents)
    modules = set()
    for value in reached:  # the loop appends what it may use from the user's other modules
        yield value
        members = vars(value) if isinstance(value, ModuleType) and value not in modules else None
        if members and _is_users(members, package):
            modules.add(value)
            reached += [members[name] for name in names if name in members]
    yield sources_reached(_files_used_by_name(function, names))


def _files_used_by_name(function: FunctionType, names: list[str]) -> Iterator[Path]:
    """What a function imports only when it runs, and its own module if it looks things up."""
    if {"globals", "eval"}.intersection(names):
        yield from _file_of(function.__globals__)
    with suppress(OSError, SyntaxError, TypeError):  # typed at a prompt
        tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
        yield from imported(tree, Path(function.__code__.co_filename))


def _file_of(namespace: dict[str, Any]) -> list[Path]:
    return [Path(namespace["__file__"])] if namespace.get("__file__") else []


def _class_parts(cls: type, package: str) -> Iterator[Any]:
    yield cls.__qualname__
    if _is_users(getattr(sys.modules.get(cls.__module__), "__dict__", {}), package):
        yield cls.__bases__
        for name, value in vars(cls).items():
            generated = name.startswith(("_abc_", "__dataclass_", "__annotat", "__orig_"))
            if name not in CLASS_BOOKKEEPING and not generated:
                yield name, value


def _object_parts(value: Any) -> Iterator[Any]:
    yield type(value)
    yield inspect.getattr_static(value, "__wrapped__", None) and value.__wrapped__
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a lock, a session: Python cannot see into it
        yield getattr(value, "__dict__", None)
        return
    if isinstance(recipe, str):
        yield recipe
    else:
        yield from (list(part) if isinstance(part, Iterator) else part for part in recipe)


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner) - {"__file__", "__name__"}


def _is_users(namespace: dict[str, Any], package: str) -> bool:
    name = str(namespace.get("__name__"))
    file = namespace.get("__file__")
    if file is None:
        return name not in sys.builtin_module_names
    return name.partition(".")[0] == package or not file.startswith(LIBRARY_FOLDERS)
