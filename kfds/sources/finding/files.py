"""The files that a dataset's folder holds, found by name at any depth and in any case."""

import codecs
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from kfds.clips.clip import WHOLE, Clip, Footage, Span
from kfds.clips.names import folded, footage_name, stem
from kfds.common.text import printable
from kfds.disk import locations
from kfds.disk.footage import is_numbered_image, is_video
from kfds.errors import InputError

# Among all encodings, the likeliest for a short file is often absurd. Spreadsheets write these.
CODE_PAGES = [*(f"cp{page}" for page in range(1250, 1259)), "cp932", "gb18030", "cp949", "cp950"]


class MissingAnnotations(InputError):
    """A list that the layout needs is not among the files."""


class File(NamedTuple):
    source: str  # POSIX path relative to the root
    location: str


class Files:
    def __init__(self, root: str) -> None:
        self.root = root
        self.videos: dict[str, list[File]] = defaultdict(list)  # by stem
        self.frame_folders: dict[str, list[File]] = defaultdict(list)  # by stem
        self.others: dict[str, list[File]] = defaultdict(list)  # by folded name
        self.unreadable: list[str] = []  # folders, each with the reason
        self.unpacked: set[str] = set()  # the locations of archives whose files are among these
        self.is_frame_folder = False  # the root itself

    def add_folder(self, folder: str) -> None:
        def file(relative: str) -> File:
            return File(printable(relative), locations.join(folder, relative))

        images, rest = Counter[str](), []  # a dataset may have millions of images
        for relative in locations.walk(folder, self.unreadable):
            parent, _, name = relative.rpartition("/")
            if is_numbered_image(name):
                images[parent] += 1
            else:
                rest.append(relative)
        for relative in sorted(rest):
            self.add(file(relative))
        with_videos = {relative.rpartition("/")[0] for relative in rest if is_video(relative)}
        for parent in sorted(images.keys() - with_videos - {""}):
            self.frame_folders[stem(parent)].append(file(parent))
        self.is_frame_folder = "" in images and not self.stems()

    def add(self, file: File) -> None:
        index = self.videos if is_video(file.source) else self.others
        index[stem(file.source)].append(file)

    def all_videos(self) -> Iterator[File]:
        return (file for copies in self.videos.values() for file in copies)

    def all_frame_folders(self) -> Iterator[File]:
        return (file for copies in self.frame_folders.values() for file in copies)

    def stems(self) -> set[str]:
        return self.videos.keys() | self.frame_folders.keys()

    def named(self, stem: str) -> list[File]:
        """Videos come before the frames that were extracted from them."""
        return self.videos.get(stem) or self.frame_folders.get(stem, [])

    def video(self, name: str) -> File | None:
        """Of several copies, one in an original's container comes before a converted one."""
        copies = self.named(stem(name))
        return min(
            copies, key=lambda f: not f.source.lower().endswith((".mpg", ".avi")), default=None
        )

    def annotation(self, path: str) -> File | None:
        """The file whose path ends with `path`."""
        ending = "/" + folded(path)
        candidates = self.others.get(ending.rpartition("/")[2], [])
        return next((f for f in candidates if folded("/" + f.source).endswith(ending)), None)


def footage_in(file: File | None, name: str, span: Span = WHOLE) -> Footage:
    """`file` is None where this copy lacks it."""
    return Footage(name, file.source, file.location, span) if file else Footage(name, span=span)


def unlisted(clips: list[Clip], sources: Iterable[str]) -> list[str]:
    """Those that no clip is of, nor of a conversion of theirs."""
    listed = {clip.footage.source for clip in clips if clip.footage.location}
    others = [source for source in sources if source not in listed]
    footage = set(map(footage_name, listed)) if others else set()
    return [source for source in others if footage_name(source) not in footage]


def read_bytes(location: str) -> bytes:
    try:
        return locations.read_bytes(location)
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror or 'not found'}.") from error


def read_text(location: str, encoding: str | None = None) -> str:
    """A byte-order mark or valid UTF-8 settles the encoding. `encoding` is for other files."""
    data = read_bytes(location)
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for codec in filter(None, ("utf-16" if marked else "utf-8", encoding)):
        with suppress(UnicodeError):
            if "\0" not in (text := data.decode(codec)):
                return text.lstrip("\ufeff")
    raise InputError(f"{location} is not UTF-8 text: save it as that.{_readings(data)}")


def _readings(data: bytes) -> str:
    """The first cell that is not ASCII, in the likeliest encodings."""
    from charset_normalizer import from_bytes

    likeliest = from_bytes(data, cp_isolation=[*CODE_PAGES, "utf_16_le"], threshold=100)
    cells = {}
    for codec in (*islice((match.encoding for match in likeliest), 3), "cp1252"):
        cut = re.split(r'[,;|"\t\r\n]', text := data.decode(codec, "replace"))
        cell = next((cell for cell in cut if not cell.isascii()), cut[0])
        if cell.isprintable() and "\0" not in text:
            cells[codec] = (
                f"\nIf it has {cell[:60].strip()!r}, you may instead pass: --encoding {codec}"
            )
    return "".join(cells.values())


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold more than separators, with their numbers."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.startswith("```") and line.strip(' \t\n,;"\x1a\xa0\ufeff'):
            # A tab at its start may stand for an empty cell.
            yield number, line.rstrip().lstrip(" \xa0").strip("\ufeff\x1a")


def numbered_lines(file: File) -> Iterator[tuple[str, str]]:
    """The same of a dataset's own list, each with its place for a message."""
    for number, line in filled_lines(read_text(file.location, "cp1252")):
        yield f"{file.location}, line {number}", line.strip()
