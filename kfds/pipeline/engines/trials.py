"""Decoding a seeded sample before a build: to fit a method, and for --dry-run."""

import random
import tempfile

from kfds import footage
from kfds.errors import BuildError, InputError
from kfds.pipeline import spool
from kfds.pipeline.engines.pool import PackedSetup, Pool
from kfds.pipeline.engines.write_shards import run_sources
from kfds.pipeline.messages import WorkerSetup
from kfds.pipeline.plan import Plan
from kfds.selection.method import Fitted
from kfds.sources.clip import Clip
from kfds.store.header import class_facts, fold_facts
from kfds.text import plural, size_text

FIT_BYTES = 256 << 20
ESTIMATE_SOURCES = 24
ESTIMATE_SECONDS = 10
SAMPLE_OVERHEAD_BYTES = 3000  # three tar headers, and padding
BYTES_PER_KEYFRAME = 30  # its index and time, in the JSON and in the manifest


def _sample(sources: list[list[Clip]], count: int, seed: int) -> list[list[Clip]]:
    return random.Random(seed).sample(sources, min(count, len(sources)))


def fit_method(pool: Pool, setup: WorkerSetup, plan: Plan) -> Fitted:
    """On fold 1's training clips; with their labels, only on those that no fold scores."""
    assert setup.selector
    method, name = setup.selector.method, setup.selector.name
    training = [own for own in plan.sources if own[0].splits[0] == "train"]
    if method.fits_on_labels:
        training = [own for own in training if not {"val", "test"} & set(own[0].splits)]
    if not training:
        which = "clips that no fold tests on" if plan.header.folds > 1 else "training clips"
        raise InputError(f"{name} must be fitted on {which}, and there are none.")
    sample = _sample(training, method.fit_sources, setup.settings.seed)
    with tempfile.TemporaryDirectory() as scratch:
        packed, share = PackedSetup.of(setup), FIT_BYTES // len(sample)
        outcomes = run_sources(pool, packed, sample, scratch, share)
        excerpts = [excerpt for _, found in outcomes for excerpt in found.excerpts]
    if not excerpts:
        raise BuildError(f"No training clip decodes, so {name} cannot be fitted.")
    if not method.fits_on_labels:
        excerpts = [excerpt._replace(label=-1) for excerpt in excerpts]
    return method.fit(excerpts, setup.selector.budget)


def estimate(pool: Pool, setup: WorkerSetup, plan: Plan) -> list[tuple[str, str]]:
    """The plan's counts, and its size and time scaled up from a sample by source bytes."""
    sources = list(plan.sources)
    sample = _sample(sources, ESTIMATE_SOURCES, setup.settings.seed)
    tried = read = stored = 0
    seconds = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for _, outcome in run_sources(pool, PackedSetup.of(setup), sample, scratch):
            tried, read, seconds = tried + 1, read + outcome.stamp.size, seconds + outcome.seconds
            for row, extents in outcome.samples:
                stored += BYTES_PER_KEYFRAME * len(row.frame_indices)
                stored += spool.length(extents) + SAMPLE_OVERHEAD_BYTES * bool(extents)
            if seconds > ESTIMATE_SECONDS * pool.size:
                break
    weighed = _sample(sources, 2000, setup.settings.seed)
    total = sum(footage.stamp(own[0].location).size for own in weighed)
    scale = total * len(sources) / len(weighed) / max(read, 1)
    workers = min(pool.size, len(sources))
    header = plan.header
    cut = " before --clip-seconds cuts them" if header.settings.clip_seconds else ""
    return [
        ("dataset", header.origin.title or header.origin.recipe),
        *(("columns", described) for described in header.origin.columns),
        ("clips", f"{len(plan):,} in {plural(len(header.class_names), 'class')}{cut}"),
        *class_facts(header.class_names, plan.class_counts()),
        *fold_facts(plan.split_counts(), header.origin.official_folds),
        ("estimated size", f"{size_text(stored * scale)}, from {plural(tried, 'source')}"),
        (
            "estimated time",
            f"{_duration(seconds * scale / workers)} with {plural(workers, 'worker')}",
        ),
        *(("note", note) for note in header.notes),
    ]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
