"""--drop-duplicates: of each video's copies and re-encodings, only the best stays listed."""

from collections import defaultdict
from collections.abc import Container

from kfds.clips.clip import Clip
from kfds.clips.listing import Listing
from kfds.common.text import plural, some
from kfds.splits.copies import copies_among
from kfds.splits.look_alikes import Look, Looker


def drop_duplicates(listing: Listing, looker: Looker, stored: Container[str]) -> None:
    """A source that is `stored` already stays, or an update would move it to another split."""
    by_source: dict[str, list[Clip]] = defaultdict(list)
    for clip in listing.clips:
        by_source[clip.footage.source].append(clip)
    found = looker.whole_videos([clips[0] for clips in by_source.values()])
    looks = {source: look for source, look in zip(by_source, found, strict=True) if look}

    def rank(source: str) -> tuple[object, ...]:
        look = looks[source]
        return source not in stored, -look.pixels, -look.file_bytes, len(source), source

    kept_instead: dict[str, str] = {}  # by the key of a dropped clip
    for sources in _copies(looks):
        holders: dict[object, str] = {}
        # A range, crop or text that only the worse copy has is no duplicate.
        for source in sorted(sources, key=rank):
            for clip in by_source[source]:
                holder = holders.setdefault((clip.footage.span, clip.footage.variant), source)
                if holder != source:
                    kept_instead[clip.key] = f"{source} (of {holder})"
    listing.clips = [clip for clip in listing.clips if clip.key not in kept_instead]
    if kept_instead:
        examples = some(sorted(set(kept_instead.values())), 3)
        listing.notes.append(f"{plural(len(kept_instead), 'duplicate')} dropped: {examples}")


def _copies(looks: dict[str, Look]) -> list[list[str]]:
    """Even still videos are copies if their files are alike to the byte count."""
    identical = defaultdict(list)
    for source, look in looks.items():
        identical[look].append(source)
    distinct = list(identical)
    sets = copies_among([look.signature for look in distinct], [look.seconds for look in distinct])
    joined = [
        [s for number in numbers for s in identical.pop(distinct[number])] for numbers in sets
    ]
    return [*joined, *identical.values()]
