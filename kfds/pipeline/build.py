"""`kfds.build`: options in, dataset out."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from kfds import extras
from kfds.errors import BuildError, InputError
from kfds.options.base import takes
from kfds.options.building import BuildOptions
from kfds.pipeline.engines.pool import Pool, available_cores
from kfds.text import columns

if TYPE_CHECKING:
    from kfds.store.header import Failure


@dataclass(frozen=True)
class BuildResult:
    path: Path | str  # a string where it is a URL
    failures: list["Failure"]  # each with .source, .clip and .reason
    summary: str


@takes(BuildOptions)
def build(options: BuildOptions) -> BuildResult:
    """Build a keyframe dataset from a recipe, or rebuild one from its manifest.

    The same call continues an interrupted build. It raises InputError for a wrong call or input,
    MethodError if a user's method fails, and BuildError if the build stops. Clips that fail do not
    raise: see the result's `failures`.
    """
    extras.require(options.engine)
    if (not options.recipe) == (options.from_manifest is None):
        raise InputError("Give either a recipe (see kfds list) or --from-manifest.")
    try:
        with Pool(options.workers or available_cores(), options.timeout) as pool:
            if options.engine == "local":
                pool.warm_up()
            return _build(options, pool)
    except OSError as error:
        raise BuildError(
            f"The build stopped: {error}. Mend that and run the same command to continue."
        ) from error


def _build(options: BuildOptions, pool: Pool) -> BuildResult:
    # Imported only now, while the workers load their own libraries.
    from kfds.pipeline.engines.coordinator import Coordinator
    from kfds.pipeline.engines.looking import looks_of
    from kfds.pipeline.planning.request import prepare

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory())) if options.dry_run else None
        looker = None if options.dry_run else partial(looks_of, pool, options)
        plan, selector, output = prepare(options, scratch, looker)
        path = output.location if output.remote else Path(output.location)
        coordinator = Coordinator(plan, selector, output, pool, options)
        if options.dry_run:
            return BuildResult(path, [], columns(coordinator.estimate()))
        header, written = coordinator.build()
    last = ("written to", path) if written else ("up to date", f"nothing was rebuilt in {path}")
    return BuildResult(path, header.failures, columns([*header.facts(), last]))
