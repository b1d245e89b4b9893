"""The errors that kfds raises on purpose, and checks of single values."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real

STORAGE_LIBRARIES = {"botocore", "aiobotocore", "aiohttp", "fsspec", "httpx", "httpx2", "requests"}
ABOUT_ONE_FILE = (401, 403, 404, 410, 412, 416)  # denied, absent or changed


class KfdsError(Exception):
    """An error whose message is complete without a traceback."""

    exit_status = 1


class InputError(KfdsError, ValueError):
    """A wrong call or input."""

    exit_status = 2


class Occupied(InputError):
    """The output folder holds kfds's work for another call, which --overwrite would replace."""


class HasSplits(InputError):
    """kfds was asked to split data that comes with splits."""


class VideoError(InputError):
    """One video cannot be used. In a build, this fails its clips and nothing else."""

    def __init__(self, reason: str, names: str = "") -> None:
        """`names` are those of files, which an anonymized dataset must not record."""
        super().__init__(f"{reason} ({names})" if names else reason)
        self.without_names = reason


class Drop(Exception):
    """Raise it in a method's `choose` to leave that clip, or piece, out of the dataset.

    That is no failure. The summary counts dropped clips by the reason, and no rerun tries them.
    """


class BuildError(KfdsError):
    """The build stopped; the same call continues it."""


class Unreachable(KfdsError):
    """The server of a URL does not answer, or credentials for it are missing."""


class MethodError(KfdsError):
    """A user's selection function raised, or returned something unusable."""


@contextmanager
def storage_errors() -> Iterator[None]:
    """Raise an outage behind a URL as `Unreachable`, whatever it was passed on as.

    That is no OSError, or it would be taken for an absent or a damaged file.
    """
    try:
        yield
    except (Unreachable, BuildError, MethodError):
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and not _is_outage(cause):
            cause = cause.__cause__
        if cause is None:
            raise
        reason = " ".join(str(cause).split()).rstrip(".") or type(cause).__name__
        raise Unreachable(f"The storage cannot be reached: {reason}.") from error


@contextmanager
def network_errors(method: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise MethodError(
            f"The network of {method} failed ({str(error).splitlines()[0]}). Each worker has its "
            "own, so if memory ran out, lower --workers or pass --device cpu."
        ) from error


def _is_outage(error: BaseException) -> bool:
    libraries = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    return bool(libraries & STORAGE_LIBRARIES) and _http_status(error) not in ABOUT_ONE_FILE


def _http_status(error: BaseException) -> int | None:
    reply = getattr(error, "response", None)
    if isinstance(reply, dict):  # botocore's
        status: int | None = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    return getattr(reply, "status_code", None) or getattr(error, "status", None)


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(str, allowed))}, not {value!r}.")


def check_whole(name: str, value: object, low: int = 1, high: int | None = None) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not low <= int(value) <= (math.inf if high is None else high)
    ):
        allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_positive(name: str, value: object, high: float = math.inf) -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= high and math.isfinite(value)):
        allowed = "above 0" if high == math.inf else f"in (0, {high:g}]"
        raise InputError(f"{name} must be a number {allowed}, not {value!r}.")
