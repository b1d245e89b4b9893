"""kfds's own methods, by name."""

from importlib import import_module

from kfds.selection.method import BuiltIn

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
    "confident": "confident.Confident",
    "query": "query.Query",
    "fps": "fps.Fps",
    "uniform": "baselines.Uniform",
    "random": "baselines.Random",
    "all": "baselines.All",
}


def method_class(name: str) -> type[BuiltIn]:
    module, _, attribute = METHODS[name].partition(".")
    found: type[BuiltIn] = getattr(import_module(f"kfds.selection.{module}"), attribute)
    return found


def name_of(method: object) -> str | None:
    """The name of an object that is one of these methods."""
    path = f"{type(method).__module__}.{type(method).__name__}"
    return next((name for name in METHODS if path == f"kfds.selection.{METHODS[name]}"), None)
