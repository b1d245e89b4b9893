"""What a source is on disk: a video file, or a folder of numbered images."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise

from kfds.common.text import some
from kfds.disk import locations
from kfds.disk.folders import names_in
from kfds.disk.locations import Stamp
from kfds.errors import VideoError

VIDEO_EXTENSIONS = (
    "264|265|3g2|3gp|3gpp|asf|avi|divx|dv|f4v|flv|gif|h264|h265|hevc|ivf|m1v|m2t|m2ts|m2v|m4v|mjpeg"
    "|mjpg|mkv|mod|mov|mp4|mpe|mpeg|mpg|mts|mxf|nut|ogv|ps|qt|rm|rmvb|ts|vob|webm|wmv|y4m"
)
VIDEO_SUFFIX = re.compile(rf"(?<=[^/])\.({VIDEO_EXTENSIONS})$", re.IGNORECASE)
NUMBERED_IMAGE = re.compile(r"(?=[^.]).*[0-9].*\.(jpe?g|png|bmp|webp|tiff?|p[pg]m)", re.IGNORECASE)
DIGITS, DECIMAL = re.compile(r"[0-9]+"), re.compile(r"[0-9]+(?:\.[0-9]+)?")
FLOW = re.compile(r"(?<![a-z])(optical)?flow[uvxy]?(?![a-z])", re.IGNORECASE)
DATE = r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d\d[01]\d[0-3]\d(?=[-_T]\d{6})"
CLOCK = r"[0-2]\d[-_.:h]?[0-5]\d([-_.:m]?[0-5]\d([-_.:s]?\d{2,6})?)?"
STAMP = re.compile(rf"(?<!\d)(({DATE})([-_ T]?{CLOCK})?|(?=\d\d\D\d\d\D\d\d){CLOCK})(?!\d)")
JOINT = re.compile(r"[-_.: ]|[dhms][-_]?")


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
    patterns = sorted(pattern for pattern in series if not FLOW.search(pattern)) or sorted(series)
    if not patterns:
        raise VideoError("the folder holds no numbered images")
    names = series[patterns[0]]
    # 0.25 comes before 0.5. But where 1.1 and 1.10 are both there, they are not decimals.
    for number in (DECIMAL, DIGITS):
        frames = {tuple(map(Decimal, number.findall(name))): name for name in names}
        if len(frames) == len(names):
            names = [frames[numbers] for numbers in sorted(frames)]
            if len(patterns) > 1 or not _count_up(names, number):
                raise VideoError("the folder holds several series of images", some(patterns))
            return [locations.join(folder, name) for name in names]
    raise VideoError("the folder holds several images of one number")


def _count_up(names: list[str], number: re.Pattern[str]) -> bool:
    """Whether the numbers in these names are one counter, and not also a channel's or a camera's.

    A date or a time of day is one number. Any other that starts again must be a digit of the one
    before it.
    """
    if len(number.findall(names[0])) == 1:
        return True
    names = [STAMP.sub(lambda stamp: "".join(DIGITS.findall(stamp[0])), name) for name in names]
    places = zip(*map(number.findall, names), strict=False)
    varying = [
        (j, t) for j, t in zip(number.split(names[0]), places, strict=False) if len(set(t)) > 1
    ]
    if not varying or len(set(varying[0][1])) == len(names):
        return True
    return all(_carries(joint, texts) for joint, texts in varying[1:])


def _carries(joint: str, texts: Sequence[str]) -> bool:
    """Whether a number starts again only where it runs out: at 24, 60 or a power of ten."""
    values = list(map(Decimal, texts))
    steps = [after - before for before, after in pairwise(values)]
    if not (restarts := [step for step in steps if step < 0]):
        return True
    step, width = max(Decimal(1), *steps), max(map(len, texts))
    bases = [base for base in ((24, 60, 100) if width == 2 else (10**width,)) if base > max(values)]
    # A camera with 60 or 100 frames runs out there too, but each of its rounds is whole.
    are_rounds_whole = (
        step == 1 and len(set(Counter(values).values())) == 1 and len(set(values)) < len(values)
    )
    is_unit = joint[:1].isalpha()
    return (
        bool(JOINT.fullmatch(joint))
        and bases[0] + max(restarts) <= 2 * step
        and (is_unit or not are_rounds_whole)
    )


def files_of(source: str) -> list[str]:
    return images_in(source) if is_frame_folder(source) else [source]


def stamp(source: str) -> Stamp:
    """A folder's times do not show that an image in it has changed."""
    with suppress(OSError, VideoError):
        if is_frame_folder(source):
            stamps = [locations.stamp(image) for image in images_in(source)]
            version = hashlib.sha256(repr(stamps).encode()).hexdigest()
            return Stamp(sum(image.size for image in stamps), version)
    return locations.stamp(source)
