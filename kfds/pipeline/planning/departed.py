"""The splits of clips that have left a dataset, to which they return if they come back.

A clip may have been removed for good reason, so the manifest keeps only hashes of its names.
"""

from collections import defaultdict
from collections.abc import Iterable

from kfds.clips.clip import Clip
from kfds.clips.names import footage_name
from kfds.pipeline.parts import group_token, name_token
from kfds.pipeline.planning.matching import Matching
from kfds.store.header import PART_KEY_LENGTH, Departed, Failure

Splits = tuple[str, ...]


def remembering(
    earlier: Departed, matching: Matching, clips: list[Clip], failures: Iterable[Failure]
) -> Departed:
    """With the rows and `failures` that today's `clips` no longer have."""
    matches = filter(None, (matching.found.get(clip.key) for clip in clips))
    staying = {row.number for match in matches if match.same_bytes for row in match.rows.values()}
    files, names = dict(earlier.files), dict(earlier.names)
    sides = defaultdict(set)
    for row in matching.rows:
        sides[row.source_sha256].add(row.splits)
    for failure in (failure for failure in failures if failure.splits):
        names[_source_token(failure.source)] = failure.splits
    for row in (row for row in matching.rows if row.number not in staying):
        names[group_token(row.group)] = row.splits
        if len(sides[row.source_sha256]) == 1:  # else its ranges follow their groups
            files[row.source_sha256[:PART_KEY_LENGTH]] = names[_source_token(row.source)] = (
                row.splits
            )
    return Departed(files, names)


def by_file(departed: Departed, matching: Matching, clips: list[Clip]) -> dict[str, Splits]:
    """By key, for the clips of files that have come back with the same bytes."""
    present = {row.source_sha256 for row in matching.rows}
    hashes = {clip.key: matching.hashes.get(clip.source, "") for clip in clips}
    return {
        key: splits
        for key, sha256 in hashes.items()
        if sha256 not in present and (splits := departed.files.get(sha256[:PART_KEY_LENGTH]))
    }


def by_name(departed: Departed, clip: Clip) -> Splits | None:
    names = departed.names
    return names.get(group_token(clip.group)) or names.get(_source_token(clip.source))


def _source_token(source: str) -> str:
    return name_token("source", footage_name(source))
