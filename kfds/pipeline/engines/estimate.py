"""--dry-run: decoding a seeded sample, to estimate a build."""

from collections import Counter, defaultdict

from kfds.common.progress_bar import progress_bar
from kfds.common.text import plural, size_text
from kfds.disk import footage
from kfds.disk.folders import scratch_folder
from kfds.pipeline import spool
from kfds.pipeline.core.plan import Plan, seeded_sample
from kfds.pipeline.engines.jobs import run_jobs
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import BuildJob
from kfds.store.header import class_facts, count_splits

WEIGHED_SOURCES = 2000
ESTIMATE_SOURCES = 24
ESTIMATE_SECONDS = 10
SAMPLE_OVERHEAD_BYTES = 3000  # three tar headers, and padding
BYTES_PER_ROW = 600  # of the manifest
BYTES_PER_KEYFRAME = 30  # its index and time, in the JSON and in the manifest


def estimate(pool: Pool, plan: Plan, progress: bool) -> list[tuple[str, str]]:
    """The plan's counts, and its size and time scaled up from a sample by source bytes."""
    header, sources = plan.header, plan.batches
    sample = seeded_sample(sources, ESTIMATE_SOURCES, header.settings.seed)
    tried = read = stored = 0
    seconds = 0.0
    with (
        scratch_folder() as scratch,
        progress_bar(len(sample), "trying a sample", "video", progress) as bar,
    ):
        for _, outcome in run_jobs(pool, BuildJob, sample, scratch):
            bar.update()
            tried += 1
            read += outcome.stamp.size
            seconds += outcome.seconds
            for row, ranges in outcome.samples:
                stored += BYTES_PER_ROW + BYTES_PER_KEYFRAME * len(row.frame_indices)
                if ranges:
                    stored += spool.length(ranges) + SAMPLE_OVERHEAD_BYTES
            if seconds > ESTIMATE_SECONDS * pool.size:
                break
    weighed = seeded_sample(sources, WEIGHED_SOURCES, header.settings.seed)
    total = sum(footage.stamp(tasks[0].location).size for tasks in weighed)
    scale = total * len(sources) / len(weighed) / max(read, 1)
    workers = min(pool.size, len(sources))
    entries = [task.entry for task in plan.tasks]
    by_label: dict[int, Counter[str]] = defaultdict(Counter)
    timelines = plan.timelines
    for entry in entries:
        spans = timelines[entry.key].spans if entry.key in timelines else []
        for label in {entry.label, *(label for label, _ in spans)}:
            by_label[label][entry.splits[0]] += 1
    by_class = [dict(by_label[label]) for label in range(len(header.class_names))]
    cut = " before they are cut" if header.settings.cuts_clips else ""
    return [
        ("dataset", header.origin.name),
        *(("columns", described) for described in header.origin.columns),
        ("clips", f"{len(entries):,} in {plural(len(header.class_names), 'class')}{cut}"),
        *class_facts(header.class_names, by_class),
        *header.fold_facts(count_splits(header.folds, Counter(entry.splits for entry in entries))),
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
