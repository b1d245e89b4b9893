"""Decoding a few seconds of each source, to see which look alike. The looks are cached."""

import hashlib
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from kfds.clips.clip import Clip, Span
from kfds.common.arrays import Array, centres
from kfds.common.progress_bar import progress_bar
from kfds.disk import footage, locations
from kfds.disk.folders import scratch_folder
from kfds.options.building import ASSUMED_FPS, BuildOptions
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.write_shards import run_sources
from kfds.pipeline.messages import WorkerSetup
from kfds.selection.baselines import Uniform
from kfds.selection.method import View
from kfds.selection.selector import make_selector

CACHE = "looks-2.sqlite"  # renumber it when the way from a source to its look changes
SECONDS, FPS, MAX_FRAMES = 8, 2, 8
THUMBNAIL_BYTES = 1 << 20  # more than those frames take


@dataclass(frozen=True)
class Thumbnails(Uniform):
    side: int

    def view(self) -> View:
        return View(self.side, color=True)


def looks_of(pool: Pool, options: BuildOptions, clips: list[Clip]) -> list[Array | None]:
    fps = options.source_fps or ASSUMED_FPS
    clips = [_opening_of(clip) for clip in clips]
    facts = ((clip.location, footage.stamp(clip.location), str(clip.span), fps) for clip in clips)
    keys = [hashlib.sha256(repr(own).encode()).digest()[:16] for own in facts]
    found: dict[bytes, bytes] = {}
    with suppress(sqlite3.Error, OSError), closing(_cache()) as cache:  # it only saves time
        for key in keys:
            found.update(cache.execute("SELECT key, look FROM looks WHERE key = ?", (key,)))
    missing = {key: clip for key, clip in zip(keys, clips, strict=True) if key not in found}
    new: dict[bytes, bytes] = {}
    try:
        _look(pool, options, fps, missing, new)
    finally:
        with suppress(sqlite3.Error, OSError), closing(_cache()) as cache, cache:
            cache.executemany("INSERT OR REPLACE INTO looks VALUES (?, ?)", new.items())
    found |= new
    return [np.frombuffer(found[key], "<f2") if key in found else None for key in keys]


def _opening_of(clip: Clip) -> Clip:
    start, in_frames = clip.span.start, clip.span.in_frames
    span = Span(start, start + SECONDS * (ASSUMED_FPS if in_frames else 1), in_frames)
    return msgspec.structs.replace(clip, span=span, max_seconds=None)


def _look(
    pool: Pool,
    options: BuildOptions,
    fps: float,
    clips: dict[bytes, Clip],
    into: dict[bytes, bytes],
) -> None:
    if not clips:
        return
    from kfds.splits.looks import SIDE, look_of  # other builds start without OpenCV

    selector = replace(make_selector("uniform"), name="looks", method=Thumbnails(SIDE))
    settings = selector.settings(scan_fps=FPS, source_fps=fps, keep_damaged=True)
    pool.set_up(WorkerSetup(settings, selector, options.max_pixels))
    with (
        scratch_folder() as scratch,
        progress_bar(len(clips), "comparing looks", "video", options.progress) as bar,
    ):
        sources = [[clip] for clip in clips.values()]
        outcomes = run_sources(pool, sources, scratch, THUMBNAIL_BYTES)
        for key, (_, outcome) in zip(clips, outcomes, strict=True):
            for excerpt in outcome.excerpts:
                frames = excerpt.frames.descriptors
                chosen = frames[centres(len(frames), min(len(frames), MAX_FRAMES))]
                into[key] = look_of(chosen).astype("<f2").tobytes()
            bar.update()


def _cache() -> sqlite3.Connection:
    locations.data_folder().mkdir(parents=True, exist_ok=True)
    cache = sqlite3.connect(locations.data_folder() / CACHE)
    cache.execute("CREATE TABLE IF NOT EXISTS looks (key BLOB PRIMARY KEY, look BLOB)")
    return cache
