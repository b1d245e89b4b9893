"""Finding a manifest's sources in someone's own copy of the videos, however it is laid out."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kfds.clips.names import stem
from kfds.disk import identity
from kfds.errors import VideoError
from kfds.sources.fetching.gather import Access, gather
from kfds.sources.finding.files import File
from kfds.sources.recipe import Recipe, built_in, load_built_in


@dataclass
class Located:
    root: str
    found: dict[str, str]  # source -> location of a file with the right hash
    different: list[str]  # a file has the source's name, but other bytes
    absent: list[str]


def locate(recipe_name: str, hashes: Mapping[str, str], access: Access) -> Located:
    """Match sources to files by SHA-256: first among files of the same name, then among all."""
    # The name comes from a manifest, so it is never opened as a path.
    known = recipe_name in built_in()
    recipe = load_built_in(recipe_name) if known else Recipe(name="This manifest", layout="folder")
    files = gather(recipe, access, lambda files: all(files.named(stem(s)) for s in hashes))
    by_hash: dict[str, str] = {}
    tried: set[str] = set()

    def missing() -> list[str]:
        return [source for source, sha256 in hashes.items() if sha256 not in by_hash]

    def try_files(candidates: Iterable[str]) -> None:
        new = sorted(set(candidates) - tried)
        tried.update(new)
        with ThreadPoolExecutor() as threads:
            by_hash.update(zip(threads.map(partial(_sha256, True), new), new, strict=True))
            # An earlier kfds hashed large files whole too.
            if not all(identity.is_sampled(hashes[source]) for source in missing()):
                unwanted = filter(identity.is_sampled, by_hash.keys() - hashes.values())
                others = {by_hash[sha256] for sha256 in unwanted}
                large = sorted(others.intersection(new))
                by_hash.update(zip(threads.map(partial(_sha256, False), large), large, strict=True))

    def namesakes(source: str) -> list[File]:
        indexes = files.videos, files.frame_folders, files.others
        return [file for by_stem in indexes for file in by_stem.get(stem(source), [])]

    try_files(f.location for source in hashes for f in namesakes(source) if f.source == source)
    try_files(f.location for source in missing() for f in namesakes(source))
    if missing():
        try_files(file.location for file in (*files.all_videos(), *files.all_frame_folders()))
    return Located(
        files.root,
        {source: by_hash[sha256] for source, sha256 in hashes.items() if sha256 in by_hash},
        [source for source in missing() if namesakes(source)],
        [source for source in missing() if not namesakes(source)],
    )


def _sha256(may_sample: bool, location: str) -> str:
    with suppress(OSError, VideoError):
        return identity.sha256(location, may_sample)
    return "unreadable"
