"""--drop-duplicates: of each video's copies and re-encodings, only the best stays listed."""

from collections import defaultdict
from collections.abc import Callable

from kfds.clips.clip import Clip, Footage
from kfds.clips.listing import Listing
from kfds.common.text import plural, some
from kfds.splits.copies import copies_among
from kfds.splits.look_alikes import Look, Looker


def drop_duplicates(listing: Listing, looker: Looker, is_stored: Callable[[Footage], bool]) -> None:
    """A source that is stored already stays, or an update would move it to another split."""
    by_source: dict[str, list[Clip]] = defaultdict(list)
    for clip in listing.clips:
        by_source[clip.footage.source].append(clip)
    found = looker.whole_videos([clips[0] for clips in by_source.values()])
    looks = {source: look for source, look in zip(by_source, found, strict=True) if look}

    def rank(source: str) -> tuple[object, ...]:
        look, is_new = looks[source], not is_stored(by_source[source][0].footage)
        return is_new, look.damaged, -look.pixels, -look.file_bytes, len(source), source

    kept_instead: dict[str, Clip] = {}  # by the key of a dropped clip
    for sources in (sources for sources in _copies(looks) if len(sources) > 1):
        holders: dict[object, Clip] = {}
        for source in sorted(sources, key=rank):
            for clip in by_source[source]:
                holder = holders.setdefault(_contribution(clip), clip)
                if holder.footage.source != source:
                    kept_instead[clip.key] = holder
    pairs = [(clip, kept_instead[clip.key]) for clip in listing.clips if clip.key in kept_instead]
    listing.clips = [clip for clip in listing.clips if clip.key not in kept_instead]
    if pairs:
        listing.notes.append(f"{plural(len(pairs), 'duplicate')} dropped: {_examples(pairs)}")
    if odd := [(a, b) for a, b in pairs if a.annotation.class_name != b.annotation.class_name]:
        listing.notes.append(f"check the class of copies that had another: {_examples(odd)}")


def _contribution(clip: Clip) -> tuple[object, ...]:
    """A range, crop, text, timed label or fold that only the worse copy has is no duplicate."""
    is_unused = tuple(split == "unused" for split in clip.annotation.splits)
    return clip.footage.span, clip.footage.variant, clip.annotation.segments, is_unused


def _examples(pairs: list[tuple[Clip, Clip]]) -> str:
    return some(sorted({f"{a.footage.source} (of {b.footage.source})" for a, b in pairs}), 3)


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
