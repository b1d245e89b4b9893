"""The ways to store a sample's frames, one to a file. Nothing else asks which one a dataset has."""

from functools import cache
from importlib import import_module

from kfds.store.formats.base import Format


@cache
def format_named(name: str) -> Format:
    """`name` is one of `options.building.FORMATS`."""
    found: Format = import_module(f"kfds.store.formats.{name}").FORMAT
    return found
