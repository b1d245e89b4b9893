"""Optional dependencies."""

from importlib.util import find_spec

from kfds.errors import InputError

MODULES = {
    "train": ("torch", "timm", "safetensors", "matplotlib", "scipy"),
    "query": ("torch", "open_clip"),
    "ray": ("ray",),
    "decord": ("decord",),
}


def require(extra: str) -> None:
    """An engine or decoder that is no extra requires nothing."""
    for module in MODULES.get(extra, ()):
        if find_spec(module) is None:
            raise InputError(
                f"This needs {module}, which is not installed: run "
                f"pip install 'kfds[{extra}]' (in a checkout, pip install '.[{extra}]')."
            )
