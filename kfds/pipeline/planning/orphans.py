"""Pieces in manifests from before the column `parent`. Only their keys tell whose they are."""

from collections import defaultdict

from msgspec import structs

from kfds.clips.clip import Span
from kfds.clips.keys import key_prefix
from kfds.options.building import Settings
from kfds.pipeline.core.cuts import EqualLengths
from kfds.pipeline.core.tasks import StoredSample
from kfds.store.row import Row


class Orphans:
    def __init__(self, samples: list[StoredSample], settings: Settings) -> None:
        self.seconds = settings.clip_seconds or 0
        self.last_starts: dict[str, float] = defaultdict(float)  # by the prefix of their keys
        for sample in samples:
            if self.seconds and not sample.entry.parent:
                prefix, row = key_prefix(sample.entry.key), Row.unpacked(sample.packed_row)
                self.last_starts[prefix] = max(self.last_starts[prefix], row.start_seconds)

    def gather(self, by_clip: dict[str, list[StoredSample]], clip_key: str, span: Span) -> None:
        """Move this clip's pieces, which are filed under their own keys, to its key."""
        length = self.last_starts.get(key_prefix(clip_key))
        if length is None:
            return
        if span.end and not span.in_frames:
            length = min(length, span.end - span.start)
        for number in range(int(length / self.seconds) + 2):
            for sample in by_clip.pop(EqualLengths(self.seconds).key(clip_key, number), []):
                entry = structs.replace(sample.entry, parent=clip_key, piece=number)
                by_clip[clip_key].append(structs.replace(sample, entry=entry))
