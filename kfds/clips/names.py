"""When two names of a file, a class or a group are the same."""

import re
import unicodedata

from kfds.common.text import printable
from kfds.disk.footage import is_video

NUMBER_PADDING = re.compile(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$")


def normal(text: str) -> str:
    """One spelling of a name, whichever system wrote it."""
    return text if text.isascii() else unicodedata.normalize("NFC", printable(text))


def folded(text: str) -> str:
    return normal(text).casefold()


def loose(name: str) -> str:
    """What Riding_a_bike and "riding [a] bike" share."""
    return re.sub(r"[\s_\-()\[\]'\"]+", "", folded(name))


def group_identity(name: str) -> str:
    """What the spellings of one group share: case, spacing and leading zeros make no other."""
    return NUMBER_PADDING.sub("", " ".join(folded(name).split()))


def without_suffixes(name: str) -> str:
    """Without video extensions, of which a converted copy may have two."""
    while is_video(name):
        name = name.rpartition(".")[0]
    return name


def stem(path: str) -> str:
    return without_suffixes(folded(path.rpartition("/")[2]))


def footage_name(source: str) -> str:
    """What x.avi and x.mp4, or avi/x.avi and mp4/x.mp4, share."""
    *folders, name = folded(source).split("/")
    kept = [folder for folder in folders if not name.endswith(f".{folder}")]
    return "/".join([*kept, without_suffixes(name)])
