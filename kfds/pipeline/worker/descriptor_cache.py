"""Costly descriptors, kept in the data folder for other passes, budgets and folds."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from kfds.clips.clip import Clip
from kfds.common.arrays import Array
from kfds.disk import locations
from kfds.disk.folders import drafted
from kfds.options.building import DecodingOptions, Settings
from kfds.pipeline.worker.selected import ClipFailure, DescribedClip
from kfds.version import __version__
from kfds.video.reader import Video

MAX_BYTES = 64 << 20  # for one source; they are held in memory


class DescriptorCache:
    """For these clips of one source. It only saves time, so its faults are no errors."""

    def __init__(self, sha256: str, clips: list[Clip], settings: Settings, video: Video) -> None:
        facts = (
            (__version__, sha256, video.timeline is None),
            [(clip.span, clip.max_seconds) for clip in clips],
            (settings.method, settings.params, settings.method_digest),
            (settings.clip_seconds, settings.values(DecodingOptions)),
        )
        name = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
        self.path = locations.data_folder() / "descriptors" / name[:2] / f"{name}.npz"

    def load(self) -> Iterator[Array] | None:
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(self.path) as arrays:
            return iter(list(arrays.values()))
        return None

    def keeping(
        self, scanned: Iterator[DescribedClip | ClipFailure]
    ) -> Iterator[DescribedClip | ClipFailure]:
        """A scan that skips the frames would not see their damage, so that is never cached."""
        kept, room = [], MAX_BYTES
        for found in scanned:
            if isinstance(found, ClipFailure) or found.piece.damage:
                room = -1
            elif (room := room - found.frames.descriptors.nbytes) >= 0:
                kept.append(np.array(found.frames.descriptors))  # `choose` may change them
            yield found
        if room >= 0:
            draft = self.path.with_suffix(f".{os.urandom(4).hex()}.npz")
            with suppress(OSError), drafted(self.path, draft):
                draft.parent.mkdir(parents=True, exist_ok=True)
                np.savez(draft, *kept)
