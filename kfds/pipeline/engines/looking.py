"""Decoding a few seconds of each source, to see which look alike. The looks are cached."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kfds.clips.clip import Clip, Span
from kfds.common.arrays import Array, centres
from kfds.common.progress_bar import progress_bar
from kfds.disk import footage
from kfds.disk.cache import optional_cache
from kfds.disk.folders import scratch_folder
from kfds.options.building import ASSUMED_FPS, BuildOptions, Settings
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.engines.jobs import run_jobs
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import ThumbnailJob, WorkerSetup

CACHE = "looks-3"  # renumber it when the way from a source to its look changes
SECONDS, FPS, MAX_FRAMES = 8, 2, 8


def looks_of(
    pool: Pool, options: BuildOptions, settings: Settings, clips: list[Clip]
) -> list[Array | None]:
    fps = settings.source_fps or ASSUMED_FPS
    clips = [_opening_of(clip) for clip in clips]
    keys = [_cache_key(clip, fps) for clip in clips]
    known: dict[bytes, bytes] = {}
    with optional_cache(CACHE) as cache:
        known = {key: look for key in keys if (look := cache.get(key))}
    if missing := {key: clip for key, clip in zip(keys, clips, strict=True) if key not in known}:
        # The same for every build, whatever it goes on to do with the videos.
        plain = replace(settings, decoder="pyav", keep_damaged=True, scan_fps=FPS, source_fps=fps)
        plain = replace(plain, clip_seconds=None, size=Settings.size)
        pool.set_up(WorkerSetup(plain, None, options.max_pixels))
        new: dict[bytes, bytes] = {}
        try:
            new.update(_looks(pool, missing, options.progress))
        finally:  # an interrupted build need not look again
            with optional_cache(CACHE) as cache:
                cache.put(new.items())
        known |= new
    return [np.frombuffer(known[key], "<f2") if key in known else None for key in keys]


def _opening_of(clip: Clip) -> Clip:
    start, in_frames = clip.footage.span.start, clip.footage.span.in_frames
    span = Span(start, start + SECONDS * (ASSUMED_FPS if in_frames else 1), in_frames)
    return clip.with_footage(span=span).handled(max_seconds=None)


def _cache_key(clip: Clip, fps: float) -> bytes:
    """By the file's stamp, since its hash would cost reading all of it."""
    location = clip.footage.location
    facts = location, footage.stamp(location), str(clip.footage.span), clip.handling, fps
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


def _looks(pool: Pool, clips: dict[bytes, Clip], progress: bool) -> Iterator[tuple[bytes, bytes]]:
    from kfds.splits.looks import SIDE, look_of  # other builds start without OpenCV

    batches = [[Decode.of(clip)] for clip in clips.values()]
    with (
        scratch_folder() as scratch,
        progress_bar(len(clips), "comparing looks", "video", progress) as bar,
    ):
        outcomes = run_jobs(pool, partial(ThumbnailJob, side=SIDE), batches, scratch)
        for key, (_, outcome) in zip(clips, outcomes, strict=True):
            if (frames := outcome.thumbnails) is not None:
                chosen = frames[centres(len(frames), min(len(frames), MAX_FRAMES))]
                yield key, look_of(chosen).astype("<f2").tobytes()
            bar.update()
