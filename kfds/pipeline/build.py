"""`kfds.build`: options in, dataset out."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from kfds import extras, locations
from kfds.errors import BuildError, InputError, check_choice, check_positive, check_whole
from kfds.locations import Place
from kfds.pipeline.jobs import Task
from kfds.pipeline.pool import Pool, available_cores
from kfds.text import columns
from kfds.video import MAX_PIXELS

if TYPE_CHECKING:
    from kfds.store.header import Failure


@dataclass(frozen=True)
class BuildResult:
    path: Path | str  # a string where it is a URL
    failures: list["Failure"]  # each with .source, .clip and .reason
    summary: str


def build(
    recipe: Place | None = None,
    *,
    root: Place | None = None,
    out: Place | None = None,
    from_manifest: Place | None = None,
    method: str | Callable[..., Any] | None = None,
    params: Mapping[str, Any] | None = None,
    ratio: float | None = None,
    frames: int | None = None,
    threshold: float | None = None,
    dataset_ratio: float | None = None,
    fps: float | None = None,
    min_frames: int | None = None,
    max_frames: int | None = None,
    size: int | str | None = None,
    format: str | None = None,
    quality: int | None = None,
    shard_size: int | None = None,
    seed: int | None = None,
    classes: Sequence[str] | str | int | None = None,
    limit: int | None = None,
    clip_seconds: float | None = None,
    holdout: float | None = None,
    keep_damaged: bool = False,
    decoder: str | None = None,
    partial: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    engine: str = "local",
    workers: int | None = None,
    timeout: float = 120,
    max_pixels: int = MAX_PIXELS,
    progress: bool = True,
) -> BuildResult:
    """Build a keyframe dataset, or continue an interrupted build of it.

    The arguments are the options of `kfds build`; None stands for an option's default.
    `timeout` is in seconds without progress.

    Raises InputError for a wrong call or input, MethodError if a user's method fails, and
    BuildError if the build stops. Clips that fail do not raise: see the result's `failures`.
    """
    budget = _given(
        ratio=ratio,
        frames=frames,
        threshold=threshold,
        dataset_ratio=dataset_ratio,
        fps=fps,
        min_frames=min_frames,
        max_frames=max_frames,
    )
    chosen = _given(
        size=size,
        format=format,
        quality=quality,
        shard_size=shard_size,
        seed=seed,
        classes=classes,
        limit=limit,
        clip_seconds=clip_seconds,
        holdout=holdout,
        keep_damaged=keep_damaged or None,
        decoder=decoder,
    )
    _check_run_options(engine, workers, timeout, max_pixels)
    if (recipe is None) == (from_manifest is None):
        raise InputError("Give either a recipe (see kfds list) or --from-manifest.")
    try:
        with Pool(workers or available_cores(), timeout) as pool, ExitStack() as stack:
            if engine == "local":
                pool.warm_up()
            # Imported only now, while the workers load their own libraries.
            from kfds.pipeline.prepare import Request
            from kfds.pipeline.run import Run
            from kfds.sources.gather import Access

            where = None if root is None else locations.resolve(root)
            scratch = Path(stack.enter_context(TemporaryDirectory())) if dry_run else None
            request = Request(Access(where, partial, scratch, progress), out, chosen)
            if recipe is not None:
                plan, selector, output = request.from_recipe(recipe, method, params, budget)
            else:
                selection = budget | _given(method=method, param=params or None)
                plan, selector, output = request.from_manifest(from_manifest or "", selection)
            run = Run(
                plan, Task(plan.header.settings, selector, max_pixels), pool, output, progress
            )
            if dry_run:
                facts, failures = run.estimate(), []
            else:
                header, written = run.execute(overwrite, engine, workers)
                facts = [*header.facts(), ("written to", output.location)]
                if not written:
                    facts[-1] = "up to date", f"nothing was rebuilt in {output.location}"
                failures = header.failures
    except OSError as error:
        raise BuildError(
            f"The build stopped: {error}. Mend that and run the same command to continue."
        ) from error
    path = output.location if output.remote else Path(output.location)
    return BuildResult(path, failures, columns(facts))


def _check_run_options(engine: str, workers: int | None, timeout: float, max_pixels: int) -> None:
    check_choice("--engine", engine, ("local", "ray"))
    if engine == "ray":
        extras.require("ray")
    if workers is not None:
        check_whole("--workers", workers)
    check_positive("--timeout", timeout, 1e6)
    check_whole("--max-pixels", max_pixels)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
