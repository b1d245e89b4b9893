"""Which of a dataset's rows each of today's clips is: by its name, else by its file's hash."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from kfds.clips.clip import Clip
from kfds.clips.keys import key_prefix, make_key, part_key
from kfds.clips.names import footage_name, without_suffixes
from kfds.disk import footage, locations
from kfds.disk.locations import Stamp
from kfds.errors import InputError, VideoError
from kfds.pipeline.output.receipts import read_receipt
from kfds.store.manifest import Manifest


class OldRow(NamedTuple):
    """The columns that say what a row is, which are light enough to hold for every row."""

    number: int
    key: str
    source: str
    source_sha256: str
    class_name: str
    group: str
    splits: tuple[str, ...]
    metadata: str
    shard: str | None
    start_seconds: float
    duration_seconds: float


class Match(NamedTuple):
    rows: dict[str, OldRow]  # by the key that each has now; several, if it was cut into pieces
    same_bytes: bool

    @property
    def first(self) -> OldRow:
        return next(iter(self.rows.values()))


def _anonymized_conversions(alias: Callable[[str], str], clip: Clip) -> list[str]:
    """An alias hides that x.avi has become x.mp4, so each name that it may have had is tried."""
    suffixes = footage.VIDEO_EXTENSIONS.split("|")
    names = (f"{without_suffixes(clip.name)}.{s}" for s in (*suffixes, *map(str.upper, suffixes)))
    return [make_key(alias(name), clip.span) for name in names]


class Matching:
    def __init__(
        self, manifest: Manifest, clips: list[Clip], alias: Callable[[str], str] | None
    ) -> None:
        """`alias` gives a source's name under --anonymize."""
        self.alias = alias
        columns = {name: manifest.column(name) for name in OldRow._fields[1:]}
        columns["splits"] = list(map(tuple, columns["splits"]))
        self.rows = list(map(OldRow, range(len(manifest)), *columns.values()))
        self.unclaimed = {row.key: row for row in self.rows}
        self.clip_seconds = manifest.header.settings.clip_seconds
        self.old_hashes = {row.source: row.source_sha256 for row in self.rows}
        # The start of a source's last row, by its hash, its name and its keys' prefix.
        self.latest: dict[str, float] = defaultdict(float)
        for row in self.rows if self.clip_seconds else ():
            for name in (row.source_sha256, footage_name(row.source), key_prefix(row.key)):
                self.latest[name] = max(self.latest[name], row.start_seconds)
        self.places = {clip.source: clip.location for clip in clips}
        self.stamps: dict[str, Stamp] = {}
        self.hashes: dict[str, str] = {}
        self.found: dict[str, Match] = {}  # by the clip's key
        self._match(manifest, clips)

    def _match(self, manifest: Manifest, clips: list[Clip]) -> None:
        receipt = read_receipt(manifest.header)
        self._hash([source for source in self.places if source in self.old_hashes], receipt)
        self._claim(clips, lambda clip: [clip.key], same_bytes=True)
        left = [clip for clip in clips if clip.key not in self.found]
        # Only then can a file under a new name be an old one, or one that the method learnt from.
        if self.unclaimed or manifest.header.parts or manifest.header.departed.files:
            self._hash({clip.source for clip in left} - self.hashes.keys(), {})
            names = defaultdict(set)
            for row in self.unclaimed.values():
                names[row.source_sha256].add(row.source)
                names[footage_name(row.source)].add(row.source)  # x.avi may have become x.mp4

            def old_keys(likeness: Callable[[Clip], str], clip: Clip) -> list[str]:
                # A name gives an official key, or the one from before --anonymize.
                own = [clip.name, f"{clip.name}.avi", *sorted(names[likeness(clip)])]
                return [clip.key, *(make_key(name, clip.span) for name in own)]

            self._claim(left, partial(old_keys, lambda clip: self.hashes[clip.source]), True)
            self._claim(left, lambda clip: [clip.key], False)
            self._claim(left, partial(old_keys, lambda clip: footage_name(clip.name)), False)
            if self.alias and self.unclaimed:
                self._claim(left, partial(_anonymized_conversions, self.alias), False)

    def _hash(self, sources: Iterable[str], receipt: dict[str, Stamp]) -> None:
        sources = list(sources)
        places = [self.places[source] for source in sources]
        with ThreadPoolExecutor() as threads:
            each = threads.map if places and locations.is_remote(places[0]) else map
            self.stamps.update(zip(sources, each(footage.stamp, places), strict=True))
            known = {own for own in sources if receipt.get(own) == self.stamps[own]}
            self.hashes |= {source: self.old_hashes[source] for source in known}
            unknown = [source for source in sources if source not in known]
            self.hashes.update(zip(unknown, threads.map(self._sha256, unknown), strict=True))

    def _sha256(self, source: str) -> str:
        try:
            return footage.sha256(self.places[source])
        except (OSError, VideoError) as error:
            if source in self.old_hashes:  # or a passing fault would drop its clips
                raise InputError(f"Cannot read {self.places[source]}: {error}.") from error
            return ""

    def _claim(
        self, clips: list[Clip], old_keys: Callable[[Clip], list[str]], same_bytes: bool
    ) -> None:
        for clip in (own for own in clips if own.key not in self.found):
            sha256 = self.hashes.get(clip.source)
            for old_key in old_keys(clip) if sha256 is not None else ():
                rows = {
                    key: row
                    for key, old in self._keys(clip, old_key)
                    if (row := self.unclaimed.get(old))
                    and (row.source_sha256 == sha256 or not same_bytes)
                }
                if rows:
                    self.found[clip.key] = Match(rows, same_bytes)
                    for row in rows.values():
                        del self.unclaimed[row.key]
                    break

    def _keys(self, clip: Clip, old_key: str) -> list[tuple[str, str]]:
        """Today's and the old key of each row that the clip may have given."""
        if not (seconds := self.clip_seconds):
            return [(clip.key, old_key)]
        hashes = self.hashes[clip.source], self.old_hashes.get(clip.source, "")
        names = *hashes, footage_name(clip.name), key_prefix(old_key)
        length = max(self.latest[name] for name in names)
        if clip.span.end and not clip.span.in_frames:
            length = min(length, clip.span.end - clip.span.start)
        numbers = range(int(length / seconds) + 2)
        return [(part_key(clip.key, seconds, n), part_key(old_key, seconds, n)) for n in numbers]
