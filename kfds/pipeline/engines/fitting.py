"""Fitting a method on a seeded sample of the training clips, before a build."""

from collections import Counter
from functools import partial

from kfds.clips.clip import WHOLE
from kfds.common.progress_bar import progress_bar
from kfds.disk.folders import scratch_folder
from kfds.errors import BuildError, InputError
from kfds.options.building import BuildOptions
from kfds.pipeline.core.parts import Family, deal_parts, families, is_scored, named_parts, part_of
from kfds.pipeline.core.plan import Plan, seeded_sample
from kfds.pipeline.core.tasks import Decode, WorkerTask
from kfds.pipeline.engines.jobs import run_jobs
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import ExcerptJob
from kfds.selection.method import Excerpt
from kfds.selection.selector import Selector
from kfds.store.header import Fit

FIT_BYTES = 256 << 20
DRY_RUN_SOURCES = 24  # which frames a method picks hardly changes its size or time

Batches = list[list[WorkerTask]]


def fit_method(pool: Pool, selector: Selector, plan: Plan, options: BuildOptions) -> Fit:
    method = selector.method
    sample, parts = _sources_to_fit(plan, selector)
    if options.dry_run and selector.learns_labels:
        sample = sample[:DRY_RUN_SOURCES]
    by_source: list[tuple[int, list[Excerpt]]] = []  # each with its part
    make_job = partial(ExcerptJob, max_bytes=FIT_BYTES // len(sample))
    with (
        scratch_folder() as scratch,
        progress_bar(len(sample), "learning", "video", options.progress) as bar,
    ):
        for job, outcome in run_jobs(pool, make_job, sample, scratch):
            entry, excerpts = job.tasks[0].entry, outcome.excerpts
            if not method.fits_on_labels:
                excerpts = [excerpt._replace(label=-1, segments=None) for excerpt in excerpts]
            by_source.append((part_of(entry.group, entry.source, parts), excerpts))
            bar.update()

    def fitted(without: int | None = None) -> dict[str, object]:
        excerpts = [excerpt for part, found in by_source if part != without for excerpt in found]
        if not excerpts:
            raise BuildError(f"Too few training clips decode to fit {selector.name}.")
        return dict(method.fit(excerpts, selector.budget))

    part_count = max(part for part, _ in by_source) if method.fit_parts > 1 else 0
    held_out = [fitted(without=part + 1) for part in range(part_count)]
    return Fit(fitted=fitted(), held_out=held_out, named_parts=parts)


def _sources_to_fit(plan: Plan, selector: Selector) -> tuple[Batches, dict[str, int]]:
    """Of the first fold. If their labels are learnt, also the parts of their groups."""
    method, seed = selector.method, selector.seed
    training = [tasks for tasks in plan.batches if tasks[0].entry.splits[0] == "train"]
    if not training:
        raise InputError(f"{selector.name} must be fitted on training clips, and there are none.")
    if not method.fits_on_labels:
        return seeded_sample(training, method.fit_sources, seed), {}
    clips = [task.clip for task in plan.tasks if isinstance(task, Decode)]
    unscored = [family for family in families(clips) if not is_scored(family)]
    _check_enough(selector, training, unscored)
    free = {clip.key for family in unscored for clip in family}
    candidates = [tasks for tasks in training if tasks[0].entry.key in free]
    sample = seeded_sample(candidates, method.fit_sources, seed)
    sampled = {tasks[0].entry.key for tasks in sample}
    taught = [family for family in unscored if any(clip.key in sampled for clip in family)]
    return sample, named_parts(deal_parts(taught, method.fit_parts, seed))


def _check_enough(selector: Selector, training: Batches, unscored: list[Family]) -> None:
    name, in_parts = selector.name, selector.method.fit_parts > 1
    if in_parts and all(task.entry.label < 0 for tasks in training for task in tasks):
        raise InputError(
            f"{name} learns from the training clips' labels, and these have none: give a folder "
            "per class or a table with labels, or use another method."
        )
    groups_of_class: Counter[str] = Counter()
    for family in unscored:
        annotations = (clip.annotation for clip in family)
        groups_of_class.update(
            {name for a in annotations if a.splits == ("train",) for name in a.strata}
        )
    if not groups_of_class:
        raise InputError(
            f"{name} learns from labels, and every training clip shares a group or a file with a "
            "validation or test clip: split by group, or use another method."
        )
    segments = (s for family in unscored for c in family for s in c.annotation.segments or ())
    has_background = any(segment.span != WHOLE for segment in segments)  # as one more class
    if in_parts and sum(count > 1 for count in groups_of_class.values()) + has_background < 2:
        raise InputError(
            f"{name} chooses a clip's frames by what it learnt from other groups. It needs two "
            "classes that each have two groups which are only in training."
        )
