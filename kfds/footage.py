"""What a source is on disk: a video file, or a folder of numbered images."""

import hashlib
import re
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal

from kfds import locations
from kfds.errors import VideoError
from kfds.folders import names_in
from kfds.locations import Stamp
from kfds.text import some

VIDEO_EXTENSIONS = (
    "264|265|3g2|3gpp?|asf|avi|divx|dv|f4v|flv|gif|h264|h265|hevc|ivf|m1v|m2t|m2ts|m2v|m4v|mjpeg"
    "|mjpg|mkv|mod|mov|mp4|mpe|mpeg|mpg|mts|mxf|nut|ogv|ps|qt|rm|rmvb|ts|vob|webm|wmv|y4m"
)
VIDEO_SUFFIX = re.compile(rf"(?<=[^/])\.({VIDEO_EXTENSIONS})$", re.IGNORECASE)
NUMBERED_IMAGE = re.compile(r"(?=[^.]).*[0-9].*\.(jpe?g|png|bmp|webp|tiff?|p[pg]m)", re.IGNORECASE)
DIGITS, DECIMAL = re.compile(r"[0-9]+"), re.compile(r"[0-9]+(?:\.[0-9]+)?")


def is_video(path: str) -> bool:
    return VIDEO_SUFFIX.search(path) is not None


def is_numbered_image(name: str) -> bool:
    return NUMBERED_IMAGE.fullmatch(name) is not None


def is_frame_folder(location: str) -> bool:
    """For a source that has been found. Over a network, a video's name spares a request."""
    return not (locations.is_remote(location) and is_video(location)) and locations.is_folder(
        location
    )


def images_in(folder: str) -> list[str]:
    """The locations of its frames, in natural order: 2 comes before 10."""
    series: dict[str, list[str]] = defaultdict(list)
    for name in filter(is_numbered_image, names_in(folder)):
        series[DIGITS.sub("#", name.rpartition(".")[0])].append(name)
    # Tools that extract frames often put optical flow beside them.
    own = sorted(pattern for pattern in series if "flow" not in pattern.lower()) or sorted(series)
    if len(own) != 1:
        held = f"several series of images ({some(own)})" if own else "no numbered images"
        raise VideoError(f"the folder holds {held}")
    names = series[own[0]]
    # 0.25 comes before 0.5. But where 1.1 and 1.10 are both there, they are not decimals.
    for number in (DECIMAL, DIGITS):
        frames = {tuple(map(Decimal, number.findall(name))): name for name in names}
        if len(frames) == len(names):
            return [locations.join(folder, frames[numbers]) for numbers in sorted(frames)]
    raise VideoError("the folder holds several images of one number")


def files_of(source: str) -> list[str]:
    return images_in(source) if is_frame_folder(source) else [source]


def stamp(source: str) -> Stamp:
    """A folder's own times do not show that an image in it has changed."""
    with suppress(OSError, VideoError):
        if is_frame_folder(source):
            stamps = [locations.stamp(image) for image in images_in(source)]
            version = hashlib.sha256(repr(stamps).encode()).hexdigest()
            return Stamp(sum(own.size for own in stamps), version)
    return locations.stamp(source)


def sha256(source: str) -> str:
    """For a folder, of its images' bytes one after another, whatever they are called."""
    digest = hashlib.sha256()
    for file in files_of(source):
        for block in locations.blocks(file):
            digest.update(block)
    return digest.hexdigest()
