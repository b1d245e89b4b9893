"""How a build or a merge ends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from kfds.common.text import columns
from kfds.errors import BuildError, Unreachable, storage_errors

if TYPE_CHECKING:  # workers start before these are loaded
    from kfds.pipeline.output.folder import Output
    from kfds.store.header import Failure, Header


@dataclass(frozen=True)
class BuildResult:
    path: Path | str  # a string where it is a URL
    failures: list[Failure]  # each with .source, .clip and .reason
    summary: str
    changes: dict[str, list[str]] = field(default_factory=dict)  # of an update, by kind


def summed_up(
    output: Output,
    header: Header,
    written: bool,
    failures: list[Failure],
    facts: list[tuple[str, str]],
) -> BuildResult:
    path = output.for_caller
    last = ("written to", path) if written else ("up to date", f"nothing was rebuilt in {path}")
    return BuildResult(path, failures, columns([*header.facts(), *facts, last]))


@contextmanager
def resumable() -> Iterator[None]:
    try:
        with storage_errors():
            yield
    except Unreachable as error:
        raise BuildError(f"{error} Run the same command to continue.") from error
    except OSError as error:
        raise BuildError(
            f"The build stopped: {error}. Mend that and run the same command to continue."
        ) from error
