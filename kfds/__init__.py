"""Turn video datasets into keyframe datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kfds.errors import BuildError, InputError, KfdsError, MethodError
from kfds.version import __version__

if TYPE_CHECKING:
    from kfds.loading.dataset import Dataset
    from kfds.loading.samples import collate
    from kfds.loading.streaming import stream
    from kfds.pipeline.build import build
    from kfds.pipeline.single import select, select_frames
    from kfds.selection.custom import needs

__all__ = [
    "BuildError",
    "Dataset",
    "InputError",
    "KfdsError",
    "MethodError",
    "__version__",
    "build",
    "collate",
    "needs",
    "select",
    "select_frames",
    "stream",
]

# Imported on first use, so that `kfds --help` and the workers start quickly.
_HOMES = {
    "Dataset": "loading.dataset",
    "build": "pipeline.build",
    "collate": "loading.samples",
    "needs": "selection.custom",
    "select": "pipeline.single",
    "select_frames": "pipeline.single",
    "stream": "loading.streaming",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kfds' has no attribute {name!r}")
    return getattr(import_module(f"kfds.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
