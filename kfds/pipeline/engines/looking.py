"""Decoding sources before a build, to see which look alike or are copies. The looks are cached."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from kfds.clips.clip import WHOLE, Clip, Span
from kfds.common import extras
from kfds.common.arrays import Array, Pixels, centres, unit
from kfds.common.progress_bar import progress_bar
from kfds.disk import footage
from kfds.disk.cache import optional_cache
from kfds.disk.folders import scratch_folder
from kfds.options.building import ASSUMED_FPS, BuildOptions, Settings
from kfds.pipeline.core.tasks import Decode
from kfds.pipeline.engines.jobs import run_jobs
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.messages import GlimpseJob, WorkerSetup
from kfds.splits.look_alikes import Look

CACHE = "looks-5"  # renumber it when the way from a source to its look changes
SECONDS, FPS = 8, 2
NETWORK_SIDE, NETWORK_FRAMES = 128, 4


@dataclass(frozen=True)
class PoolLooker:
    pool: Pool
    options: BuildOptions
    settings: Settings

    def openings(self, clips: list[Clip]) -> list[Look | None]:
        return self._cached([_opening_of(clip) for clip in clips], FPS, self.settings.looks)

    def whole_videos(self, clips: list[Clip]) -> list[Look | None]:
        return self._cached([clip.with_footage(span=WHOLE) for clip in clips], None, None)

    def _cached(
        self, clips: list[Clip], scan_fps: float | None, backbone: str | None
    ) -> list[Look | None]:
        # The same for every build, whatever it goes on to do with the videos.
        source_fps = self.settings.source_fps or ASSUMED_FPS
        plain = Settings(
            method="", budget={}, keep_damaged=True, scan_fps=scan_fps, source_fps=source_fps
        )
        plain = replace(plain, sampled_hashes=True)
        clips = [clip.handled(max_seconds=None, crop=None) for clip in clips]
        keys = [_cache_key(clip, source_fps, scan_fps, backbone) for clip in clips]
        known: dict[bytes, bytes] = {}
        with optional_cache(CACHE) as cache:
            known = {key: look for key in keys if (look := cache.get(key))}
        if missing := {key: c for key, c in zip(keys, clips, strict=True) if key not in known}:
            self.pool.set_up(WorkerSetup(plain, None, self.options.max_pixels))
            new: dict[bytes, bytes] = {}
            try:
                new.update(self._looks(missing, backbone))
            finally:  # an interrupted build need not look again
                with optional_cache(CACHE) as cache:
                    cache.put(new.items())
            known |= new
        decoder = msgspec.msgpack.Decoder(Look)
        return [decoder.decode(known[key]) if key in known else None for key in keys]

    def _looks(
        self, clips: dict[bytes, Clip], backbone: str | None
    ) -> Iterator[tuple[bytes, bytes]]:
        from kfds.splits.looks import SIDE, look_of  # other builds start without OpenCV

        describe = _network_look(backbone, self.options.device) if backbone else look_of
        make_job = partial(GlimpseJob, side=NETWORK_SIDE if backbone else SIDE)
        batches = [[Decode.of(clip)] for clip in clips.values()]
        with (
            scratch_folder() as scratch,
            progress_bar(len(clips), "comparing looks", "video", self.options.progress) as bar,
        ):
            outcomes = run_jobs(self.pool, make_job, batches, scratch)
            for key, (_, outcome) in zip(clips, outcomes, strict=True):
                if glimpse := outcome.glimpse:
                    vector = describe(glimpse.thumbnails).astype("<f2").tobytes()
                    size = glimpse.pixels, outcome.stamp.size
                    look = Look(vector, glimpse.signature, glimpse.seconds, *size, glimpse.damaged)
                    yield key, msgspec.msgpack.encode(look)
                bar.update()


def _opening_of(clip: Clip) -> Clip:
    start, in_frames = clip.footage.span.start, clip.footage.span.in_frames
    span = Span(start, start + SECONDS * (ASSUMED_FPS if in_frames else 1), in_frames)
    return clip.with_footage(span=span)


def _cache_key(clip: Clip, *how: object) -> bytes:
    """By the file's stamp, since its hash would cost reading all of it."""
    location = clip.footage.location
    facts = location, footage.stamp(location), str(clip.footage.span), clip.handling, how
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


def _network_look(backbone: str, device: str | None) -> Callable[[Pixels], Array]:
    extras.require("train")
    import torch

    from kfds.networks.backbone import Backbone, FrameNetwork, pick_device

    network = FrameNetwork(
        Backbone(name=backbone, image_size=NETWORK_SIDE), None, pick_device(device)
    )

    def look(thumbnails: Pixels) -> Array:
        chosen = thumbnails[centres(len(thumbnails), min(len(thumbnails), NETWORK_FRAMES))]
        return unit(unit(network.frozen(torch.from_numpy(chosen))).mean(axis=0))

    return look
