"""Which of a dataset's samples each of today's clips gave: by its name, else by its file's hash."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from kfds.clips.clip import Clip
from kfds.clips.keys import key_under, range_digest
from kfds.clips.names import footage_name, without_suffixes
from kfds.disk import footage, identity, locations
from kfds.disk.locations import Stamp
from kfds.errors import InputError, VideoError
from kfds.pipeline.core.tasks import Entry, StoredSample
from kfds.pipeline.output.receipts import read_receipt
from kfds.pipeline.planning.orphans import Orphans
from kfds.store.manifest import Manifest


class Match(NamedTuple):
    samples: list[StoredSample]  # several, if it was cut into pieces
    same_bytes: bool

    @property
    def old(self) -> Entry:
        return self.samples[0].entry

    @property
    def old_sha256(self) -> str:
        return self.samples[0].source_sha256


class Matching:
    def __init__(
        self, manifest: Manifest, clips: list[Clip], alias: Callable[[str], str] | None
    ) -> None:
        """`alias` gives a source's name under --anonymize."""
        header = manifest.header
        rows = manifest.with_dropped()
        self.samples = [StoredSample.of(row, manifest.folder) for row in rows]
        self.old_hashes = {sample.entry.source: sample.source_sha256 for sample in self.samples}
        self.by_clip: dict[str, list[StoredSample]] = defaultdict(list)  # those not yet claimed
        for sample in self.samples:
            self.by_clip[sample.entry.clip_key].append(sample)
        self.orphans = Orphans(self.samples, header.settings)
        self.locations = {clip.footage.source: clip.footage.location for clip in clips}
        self.may_sample = header.settings.sampled_hashes
        self.stamps: dict[str, Stamp] = {}
        self.hashes: dict[str, str] = {}
        self.found: dict[str, Match] = {}  # by the clip's key
        self._hash(self.locations.keys() & self.old_hashes.keys(), read_receipt(header))
        self._claim(clips, lambda clip: [clip.key], same_bytes=True)
        # Only then can a file under a new name be an old one, or one that the method learnt from.
        if self.by_clip or header.parts or header.departed.files:
            self._match_renamed([clip for clip in clips if clip.key not in self.found], alias)

    @property
    def unclaimed(self) -> list[StoredSample]:
        return [sample for samples in self.by_clip.values() for sample in samples]

    def _match_renamed(self, clips: list[Clip], alias: Callable[[str], str] | None) -> None:
        self._hash({clip.footage.source for clip in clips} - self.hashes.keys(), {})
        by_hash, by_footage = defaultdict(set), defaultdict(set)
        for sample in self.unclaimed:
            source = sample.entry.source
            by_hash[sample.source_sha256].add(source)
            by_footage[footage_name(source)].add(source)  # x.avi may have become x.mp4

        def as_moved(clip: Clip) -> list[str]:
            return _keys_under(by_hash[self.hashes[clip.footage.source]], clip)

        def as_converted(clip: Clip) -> list[str]:
            return _keys_under(by_footage[footage_name(clip.footage.name)], clip)

        self._claim(clips, as_moved, same_bytes=True)
        self._claim(clips, lambda clip: [clip.key], same_bytes=False)
        self._claim(clips, as_converted, same_bytes=False)
        if alias and self.by_clip:
            self._claim(clips, partial(_anonymized_conversions, alias), same_bytes=False)
        by_range = defaultdict(list)  # a clip whose crop or text was edited has another key
        for key in self.by_clip:
            by_range[range_digest(key)].append(key)
        for same_bytes in (True, False):
            self._claim(clips, lambda clip: by_range[range_digest(clip.key)], same_bytes)

    def _hash(self, sources: Iterable[str], receipt: dict[str, Stamp]) -> None:
        sources = sorted(sources)
        places = [self.locations[source] for source in sources]
        with ThreadPoolExecutor() as threads:
            each = threads.map if places and locations.is_remote(places[0]) else map
            self.stamps.update(zip(sources, each(footage.stamp, places), strict=True))
            known = {source for source in sources if receipt.get(source) == self.stamps[source]}
            self.hashes |= {source: self.old_hashes[source] for source in known}
            unknown = [source for source in sources if source not in known]
            self.hashes.update(zip(unknown, threads.map(self._sha256, unknown), strict=True))

    def _sha256(self, source: str) -> str:
        try:
            return identity.sha256(self.locations[source], self.may_sample)
        except (OSError, VideoError) as error:
            if source in self.old_hashes:  # or a passing fault would drop its clips
                raise InputError(f"Cannot read {self.locations[source]}: {error}.") from error
            return ""

    def _claim(
        self, clips: list[Clip], old_keys: Callable[[Clip], list[str]], same_bytes: bool
    ) -> None:
        for clip in clips:
            sha256 = self.hashes.get(clip.footage.source)
            if sha256 is None or clip.key in self.found:
                continue
            for key in old_keys(clip):
                self.orphans.gather(self.by_clip, key, clip.footage.span)
                samples = self.by_clip.get(key)
                if samples and (samples[0].source_sha256 == sha256 or not same_bytes):
                    self.found[clip.key] = Match(self.by_clip.pop(key), same_bytes)
                    break


def _keys_under(old_sources: set[str], clip: Clip) -> list[str]:
    """The clip's own name gives an official key, or the one from before --anonymize."""
    names = [clip.footage.name, f"{clip.footage.name}.avi", *sorted(old_sources)]
    return [clip.key, *(key_under(name, clip.footage) for name in names)]


def _anonymized_conversions(alias: Callable[[str], str], clip: Clip) -> list[str]:
    """An alias hides that x.avi has become x.mp4, so each name that it may have had is tried."""
    stem, suffixes = without_suffixes(clip.footage.name), footage.VIDEO_EXTENSIONS.split("|")
    names = (f"{stem}.{suffix}" for suffix in (*suffixes, *map(str.upper, suffixes)))
    return [key_under(alias(name), clip.footage) for name in names]
