"""How a build or a merge ends."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from kfds.common.text import plural, summary_text
from kfds.errors import BuildError, Unreachable, storage_errors
from kfds.options.building import BuildOptions, DatasetBudgetOptions

if TYPE_CHECKING:  # workers start before these are loaded
    from kfds.pipeline.core.plan import Plan
    from kfds.pipeline.output.folder import Output
    from kfds.selection.selector import Selector
    from kfds.store.header import Failure, Header

MANY_FRAMES = 200
SLOW_SECONDS = 20
SPARSE_FPS, SPARSE_FRAMES = 0.5, 250  # key frames are usually 30 to 250 frames apart
INDEXED_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm")


@dataclass(frozen=True)
class BuildResult:
    path: Path | str  # a string where it is a URL
    failures: list[Failure]  # each with .source, .clip and .reason
    summary: str
    changes: dict[str, list[str]] = field(default_factory=dict)  # of an update, by kind


def summed_up(output: Output, done: Plan, header: Header, facts: list[tuple[str, str]]) -> str:
    last = "written to", str(output.for_caller)
    if done.changes_nothing:
        last = "up to date", f"nothing was rebuilt in {output.for_caller}"
    following = "next", shlex.join(["kfds", "report", _as_typed(output)])
    return summary_text([*header.facts(), *facts, last, following])


def _as_typed(output: Output) -> str:
    is_near = not output.remote and Path(output.location).is_relative_to(Path.cwd())
    typed = os.path.relpath(output.location) if is_near else output.location
    return f"./{typed}" if typed.startswith("-") else typed


def budget_advice(header: Header, options: BuildOptions) -> list[tuple[str, str]]:
    per_clip = header.totals.keyframes // header.totals.clips
    is_default = not options.given(DatasetBudgetOptions) and "ratio" in header.settings.budget
    if is_default and per_clip >= MANY_FRAMES and not options.update:
        return [("note", f"it kept {per_clip:,} frames a clip; most models take --frames 16")]
    return []


def update_facts(plan: Plan) -> list[tuple[str, str]]:
    """For a plan that has been reconciled with its predecessor."""
    if not (plan.predecessor and plan.is_update):
        return []
    work, old_shards = [], {shard.path for shard in plan.predecessor.header.shards}
    if not plan.changes_nothing:
        kept = sum(shard.kept and shard.path in old_shards for shard in plan.shards)
        work.append(
            f"decodes {plural(len(plan.batches), 'source')}, and keeps the bytes of {kept:,} of "
            f"{plural(len(old_shards), 'shard')}"
        )
    holdings = plan.predecessor.stored.holdings.values()
    if failed := {holding.failures[0].source for holding in holdings if holding.may_mend}:
        work.append(f"tries {plural(len(failed), 'source')} again that had failed")
    return [("update", "; ".join(work) or "nothing differs")]


def snap_advice(
    done: Plan, header: Header, selector: Selector, seconds: float
) -> list[tuple[str, str]]:
    """Where frames are wanted far apart, most decoding goes on the way to them from a key frame."""
    settings, totals, method = header.settings, header.totals, selector.method
    if rate := settings.scan_fps or method.scan_fps:
        is_sparse = rate <= SPARSE_FPS
    else:
        is_blind = method.view() is None and not settings.skip
        is_sparse = is_blind and totals.frames >= SPARSE_FRAMES * totals.keyframes
    indexed = [tasks[0].location.lower().endswith(INDEXED_SUFFIXES) for tasks in done.batches]
    if (
        is_sparse
        and seconds > SLOW_SECONDS
        and 2 * sum(indexed) > len(indexed)
        and not (settings.snap or settings.shots)
    ):
        return [("note", "--snap may make this several times faster, by moving frames a little")]
    return []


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
