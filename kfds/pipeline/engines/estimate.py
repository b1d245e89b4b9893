"""--dry-run: decoding a seeded sample, to estimate a build."""

from kfds.common.text import plural, size_text
from kfds.disk import footage
from kfds.disk.folders import scratch_folder
from kfds.pipeline import spool
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.write_shards import run_sources
from kfds.pipeline.messages import WorkerSetup
from kfds.pipeline.plan import Plan, seeded_sample
from kfds.store.header import class_facts

ESTIMATE_SOURCES = 24
ESTIMATE_SECONDS = 10
SAMPLE_OVERHEAD_BYTES = 3000  # three tar headers, and padding
BYTES_PER_KEYFRAME = 30  # its index and time, in the JSON and in the manifest


def estimate(pool: Pool, setup: WorkerSetup, plan: Plan) -> list[tuple[str, str]]:
    """The plan's counts, and its size and time scaled up from a sample by source bytes."""
    sources = list(plan.sources)
    sample = seeded_sample(sources, ESTIMATE_SOURCES, setup.settings.seed)
    tried = read = stored = 0
    seconds = 0.0
    pool.set_up(setup)
    with scratch_folder() as scratch:
        for _, outcome in run_sources(pool, sample, scratch):
            tried, read, seconds = tried + 1, read + outcome.stamp.size, seconds + outcome.seconds
            for row, extents in outcome.samples:
                stored += BYTES_PER_KEYFRAME * len(row.frame_indices)
                stored += spool.length(extents) + SAMPLE_OVERHEAD_BYTES * bool(extents)
            if seconds > ESTIMATE_SECONDS * pool.size:
                break
    weighed = seeded_sample(sources, 2000, setup.settings.seed)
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
        *header.fold_facts(plan.split_counts()),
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
