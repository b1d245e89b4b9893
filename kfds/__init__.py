"""Turn video datasets into keyframe datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kfds.errors import BuildError, InputError, KfdsError, MethodError
from kfds.version import __version__

if TYPE_CHECKING:
    from kfds.analysis.report import report
    from kfds.experiments import compare, evaluate, predict, train
    from kfds.loading.batches import collate
    from kfds.loading.dataset import Dataset
    from kfds.loading.export import export
    from kfds.loading.streaming import stream
    from kfds.pipeline.build import build
    from kfds.pipeline.merge import merge
    from kfds.pipeline.select_video import select, select_frames
    from kfds.selection.budget import Budget
    from kfds.selection.custom import needs
    from kfds.selection.method import ClipFrames, Excerpt, Method, Selection, View
    from kfds.store.info import info
    from kfds.store.verify import verify

# Imported on first use, so that `kfds --help` and the workers start quickly.
_HOMES = {
    "analysis.report": ("report",),
    "experiments": ("compare", "evaluate", "predict", "train"),
    "loading.dataset": ("Dataset",),
    "loading.export": ("export",),
    "loading.batches": ("collate",),
    "loading.streaming": ("stream",),
    "pipeline.build": ("build",),
    "pipeline.merge": ("merge",),
    "pipeline.select_video": ("select", "select_frames"),
    "selection.budget": ("Budget",),
    "selection.custom": ("needs",),
    "selection.method": ("ClipFrames", "Excerpt", "Method", "Selection", "View"),
    "store.info": ("info",),
    "store.verify": ("verify",),
}

__all__ = [
    "Budget",
    "BuildError",
    "ClipFrames",
    "Dataset",
    "Excerpt",
    "InputError",
    "KfdsError",
    "Method",
    "MethodError",
    "Selection",
    "View",
    "__version__",
    "build",
    "collate",
    "compare",
    "evaluate",
    "export",
    "info",
    "merge",
    "needs",
    "predict",
    "report",
    "select",
    "select_frames",
    "stream",
    "train",
    "verify",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"kfds.{home}"), name)
    raise AttributeError(f"module 'kfds' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
