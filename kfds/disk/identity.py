"""The hash by which a source is known, whatever its name."""

import hashlib
import tempfile
from collections.abc import Callable

from kfds.disk import locations, mp4
from kfds.disk.footage import files_of, is_frame_folder
from kfds.disk.remote_file import Readable, RemoteFile, open_readable, size_of_readable

SAMPLES, SAMPLE_BYTES = 16, 16 << 10
SAMPLED = "-sampled"  # ends such a hash


def sha256(
    source: str, may_sample: bool = False, heartbeat: Callable[[], None] = lambda: None
) -> str:
    """For a folder, of its images' bytes one after another, whatever they are called."""
    if may_sample and (sampled := _sampled_anywhere(source)):
        return sampled
    digest = hashlib.sha256()
    for file in files_of(source):
        for block in locations.blocks(file):
            digest.update(block)
            heartbeat()
    return digest.hexdigest()


def size_if_large(source: str) -> int | None:
    size = locations.stamp(source).size
    return size if size >= mp4.LARGE_BYTES and not is_frame_folder(source) else None


def sampled_sha256(source: Readable) -> str | None:
    """Of a large file's size, its index and a fixed sample of its bytes, if those identify it."""
    size = size_of_readable(source)
    with open_readable(source) as file:
        index_box = mp4.read_index_box(file, size)
        if not (index_box and mp4.describes_the_picture(index_box)):
            return None
        digest = hashlib.sha256(size.to_bytes(8) + index_box)
        places = [(size - SAMPLE_BYTES) * number // (SAMPLES - 1) for number in range(SAMPLES)]
        if isinstance(source, RemoteFile):
            source.fetch((place, place + SAMPLE_BYTES) for place in places)
        for place in places:
            file.seek(place)
            digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest() + SAMPLED


def _sampled_anywhere(source: str) -> str | None:
    if (size := size_if_large(source)) is None:
        return None
    if not locations.is_remote(source):
        return sampled_sha256(source)
    remote = RemoteFile(source, size)
    sampled = sampled_sha256(remote)
    if not remote.has_failed:
        return sampled
    with tempfile.TemporaryDirectory() as folder:  # its host may serve no ranges
        with open(path := f"{folder}/source", "wb") as copy:
            copy.writelines(locations.blocks(source))
        return sampled_sha256(path)


def is_sampled(sha256: str) -> bool:
    return sha256.endswith(SAMPLED)
