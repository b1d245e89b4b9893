"""The splits of clips that have left a dataset, to which they return if they come back.

A clip may have been removed for good reason, so the manifest keeps only hashes of its names.
"""

from collections import defaultdict
from collections.abc import Iterable

from kfds.clips.clip import Clip, Splits
from kfds.clips.listing import Listing
from kfds.clips.names import footage_name
from kfds.pipeline.core.parts import group_token, name_token
from kfds.pipeline.planning.matching import Matching
from kfds.store.header import PART_KEY_LENGTH, Departed, Failure


def remembering(
    earlier: Departed, matching: Matching, listing: Listing, failures: Iterable[Failure]
) -> Departed:
    """With the samples and `failures` that today's clips no longer have."""
    matches = filter(None, (matching.found.get(clip.key) for clip in listing.clips))
    staying = {s.entry.key for match in matches if match.same_bytes for s in match.samples}
    files, names = dict(earlier.files), dict(earlier.names)
    sides = defaultdict(set)
    for sample in matching.samples:
        sides[sample.source_sha256].add(sample.entry.splits)
    for failure in failures:
        if failure.splits:
            names[_source_token(failure.source)] = failure.splits
    for sample in matching.samples:
        entry, sha256 = sample.entry, sample.source_sha256
        if entry.key in staying:
            continue
        names[group_token(entry.group)] = entry.splits
        if len(sides[sha256]) == 1:  # else its ranges follow their groups
            files[sha256[:PART_KEY_LENGTH]] = names[_source_token(entry.source)] = entry.splits
    return Departed(files, names)


def by_file(departed: Departed, matching: Matching, clips: list[Clip]) -> dict[str, Splits]:
    """By key, for the clips of files that have come back with the same bytes."""
    present = {sample.source_sha256 for sample in matching.samples}
    hashes = {clip.key: matching.hashes.get(clip.footage.source, "") for clip in clips}
    return {
        key: splits
        for key, sha256 in hashes.items()
        if sha256 not in present and (splits := departed.files.get(sha256[:PART_KEY_LENGTH]))
    }


def by_name(departed: Departed, clip: Clip) -> Splits | None:
    names = departed.names
    return names.get(group_token(clip.group_name)) or names.get(_source_token(clip.footage.source))


def _source_token(source: str) -> str:
    return name_token("source", footage_name(source))
