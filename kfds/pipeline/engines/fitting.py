"""Fitting a method on a seeded sample of the training clips, before a build."""

from collections import Counter

from kfds.clips.clip import Clip
from kfds.common.progress_bar import progress_bar
from kfds.disk.folders import scratch_folder
from kfds.errors import BuildError, InputError
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.write_shards import run_sources
from kfds.pipeline.messages import WorkerSetup
from kfds.pipeline.parts import deal_parts, families, is_scored, named_parts
from kfds.pipeline.plan import Plan, seeded_sample
from kfds.selection.method import Excerpt
from kfds.selection.selector import Selector
from kfds.store.header import Fit

FIT_BYTES = 256 << 20
DRY_RUN_SOURCES = 24  # which frames a method picks hardly changes its size or time


def _sources_to_fit(plan: Plan, selector: Selector) -> list[list[Clip]]:
    """Of the first fold. If their labels are learnt, the clips of their groups get parts."""
    method, seed = selector.method, selector.seed
    training = [own for own in plan.sources if own[0].splits[0] == "train"]
    if not training:
        raise InputError(f"{selector.name} must be fitted on training clips, and there are none.")
    if not method.fits_on_labels:
        return seeded_sample(training, method.fit_sources, seed)
    clips = list(plan.clips)
    unscored = [family for family in families(clips) if not is_scored(family)]
    _check_enough(selector, training, unscored)
    free = {clip.key for family in unscored for clip in family}
    sample = seeded_sample([c for c in training if c[0].key in free], method.fit_sources, seed)
    sampled = {own[0].key for own in sample}
    for clip in clips:  # an update that fits anew has begun to give them their old parts
        clip.part = 0
    taught = [family for family in unscored if any(clip.key in sampled for clip in family)]
    deal_parts(taught, method.fit_parts, seed)
    return sample


def _check_enough(
    selector: Selector, training: list[list[Clip]], unscored: list[list[Clip]]
) -> None:
    name, in_parts = selector.name, selector.method.fit_parts > 1
    if in_parts and all(clip.label < 0 for own in training for clip in own):
        raise InputError(
            f"{name} learns from the training clips' labels, and these have none: give a folder "
            "per class or a table with labels, or use another method."
        )
    labels = [{clip.label for clip in own if clip.splits == ("train",)} for own in unscored]
    groups = Counter(label for own in labels for label in own)
    if not groups:
        raise InputError(
            f"{name} learns from labels, and every training clip shares a group or a file with a "
            "validation or test clip: split by group, or use another method."
        )
    if in_parts and sum(count > 1 for count in groups.values()) < 2:
        raise InputError(
            f"{name} chooses a clip's frames by what it learnt from other groups. It needs two "
            "classes that each have two groups which are only in training."
        )


def fit_method(pool: Pool, setup: WorkerSetup, plan: Plan, progress: bool) -> Fit:
    assert setup.selector
    sample = _sources_to_fit(plan, setup.selector)
    if setup.dry_run and setup.selector.learns_labels:
        sample = sample[:DRY_RUN_SOURCES]
    method, budget = setup.selector.method, setup.selector.budget
    found: list[tuple[int, Excerpt]] = []
    with (
        scratch_folder() as scratch,
        progress_bar(len(sample), "learning", "video", progress) as bar,
    ):
        pool.set_up(setup)
        share = FIT_BYTES // len(sample)
        for job, outcome in run_sources(pool, sample, scratch, share):
            for excerpt in outcome.excerpts:
                seen = excerpt if method.fits_on_labels else excerpt._replace(label=-1)
                found.append((job.clips[0].part, seen))
            bar.update()

    def fitted(without: int | None = None) -> dict[str, object]:
        excerpts = [excerpt for part, excerpt in found if part != without]
        if not excerpts:
            raise BuildError(f"Too few training clips decode to fit {setup.settings.method}.")
        return dict(method.fit(excerpts, budget))

    parts = max(own[0].part for own in sample) if method.fit_parts > 1 else 0
    held_out = [fitted(without=part + 1) for part in range(parts)]
    return Fit(fitted=fitted(), held_out=held_out, named_parts=named_parts(plan.clips))
