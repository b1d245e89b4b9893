"""The files that a dataset's folder holds, found by name at any depth and in any case."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kfds import locations
from kfds.errors import InputError
from kfds.sources.clip import folded
from kfds.text import printable

VIDEO_SUFFIX = re.compile(
    r"(?<=[^/])\.(264|265|3g2|3gpp?|asf|avi|divx|dv|f4v|flv|gif|h264|h265|hevc|ivf|m1v|m2t|m2ts|m2v"
    r"|m4v|mjpe?g|mkv|mod|mov|mp4|mpe|mpeg|mpg|mts|mxf|nut|ogv|ps|qt|rm|rmvb|ts|vob|webm|wmv|y4m)$",
    re.IGNORECASE,
)
# Western text has its accents among plain letters. Other code pages, read as Western, give words
# with no plain letter, signs inside words, or letters that only Icelandic has.
_HIGH = r"[^\x00-\x7f\xa0‘’“”«»–—…•°€£½¼¾·×]"
NOT_WESTERN = re.compile(
    rf"{_HIGH}{{3,}}"
    rf"|(?<![a-zA-Z\d])({_HIGH}|[°½¼¾·×»£])[^\x00-\x7f\xa0’”»°]+(?![a-zA-Z])"
    r"|[a-zA-Z\d][À-Þ][ß-ÿ]|[a-z][À-ÖØ-Þ]|[ªº][^\x00-\x7f]|[³¹][^\W\d]|[a-z][¿¥£¯][a-z]|[ƒˆ†‡‹‰¤¦¨¬¸ŸþÞðÐ]"
)


class MissingAnnotations(InputError):
    """A list that the layout needs is not among the files."""


class File(NamedTuple):
    source: str  # POSIX path relative to the root
    location: str


def is_video(path: str) -> bool:
    return VIDEO_SUFFIX.search(path) is not None


def without_suffixes(name: str) -> str:
    """Without video extensions, of which a converted copy may have two."""
    while is_video(name):
        name = name.rpartition(".")[0]
    return name


def stem(path: str) -> str:
    return without_suffixes(folded(path.rpartition("/")[2]))


class Files:
    def __init__(self, root: str) -> None:
        self.root = root
        self.videos: dict[str, list[File]] = defaultdict(list)  # by stem
        self.others: dict[str, list[File]] = defaultdict(list)  # by folded name
        self.unreadable: list[str] = []  # folders, each with the reason
        self.unpacked: set[str] = set()  # the locations of archives whose files are among these

    def add_folder(self, folder: str) -> None:
        for relative in sorted(locations.walk(folder, self.unreadable)):
            self.add(File(printable(relative), locations.join(folder, relative)))

    def add(self, file: File) -> None:
        index = self.videos if is_video(file.source) else self.others
        index[stem(file.source)].append(file)

    def all_videos(self) -> Iterator[File]:
        return (file for copies in self.videos.values() for file in copies)

    def video(self, name: str) -> File | None:
        """Of several copies, one in an original's container comes before a converted one."""
        copies = self.videos.get(stem(name), [])
        return min(
            copies, key=lambda f: not f.source.lower().endswith((".mpg", ".avi")), default=None
        )

    def annotation(self, path: str) -> File | None:
        """The file whose path ends with `path`."""
        ending = "/" + folded(path)
        candidates = self.others.get(ending.rpartition("/")[2], [])
        return next((f for f in candidates if folded("/" + f.source).endswith(ending)), None)


def read_text(location: str) -> str:
    from charset_normalizer import from_bytes

    try:
        data = locations.read_bytes(location)
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror or 'not found'}.") from error
    # Among all encodings a guess on a short file is often wrong; spreadsheets write these, and
    # bytes that are valid UTF-8 are never meant as anything else.
    readings = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    best = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if best is None or "\0" in str(best):
        raise InputError(f"{location} is not text: save it as UTF-8.")
    if best.encoding == "cp1252" and (garbled := NOT_WESTERN.search(str(best))):
        line = str(best).count("\n", 0, garbled.start()) + 1
        raise InputError(
            f"{location}, line {line}: the text is not UTF-8, and as Windows-1252 it would be "
            f"garbled ({garbled[0]!r}): save it as UTF-8."
        )
    return str(best).lstrip("\ufeff")


def numbered_lines(file: File) -> Iterator[tuple[str, str]]:
    """(place, line) for each line that holds more than separators."""
    for number, line in enumerate(read_text(file.location).splitlines(), 1):
        if line.strip(' \t,;"\x1a\xa0'):
            yield f"{file.location}, line {number}", line.strip()
