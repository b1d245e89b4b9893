"""The common spellings of a table's headers."""

import re
from collections.abc import Iterable
from functools import lru_cache

from kfds.sources.labels import words

_THING = "video|vid|clip|file|media"
_PERSON = "subject|participant|person|actor|signer|patient"
_CLASS = "label|class|action|activity|category"
_SECONDS = "(time|timestamp)?(in)?(s|secs?|seconds?)?"
# They are matched without case, spaces or underscores. A role's name outranks its spellings.
# Only the path's spellings are ranked too: a wrong guess there shows, as videos that are not found.
SPELLINGS = {
    "path": (
        f"({_THING}|frames?|rel|relative|full)?(file)?(path|dir|folder)",
        f"({_THING})(file)?(name)?",
        f"({_THING})id",
        "id|name|key",
    ),
    "label": (f"({_CLASS}|gesture)(id|idx|index|number|name|label|class)?|labels|target|tag",),
    "split": ("splits|subset|set|partition|usage|phase",),
    "group": (f"group(id|name)|({_PERSON})(id|no|number)?",),
    "start": (f"(clip|segment)?(time|t)?(start|begin|onset){_SECONDS}",),
    "end": (f"(clip|segment)?(time|t)?(end|stop|finish){_SECONDS}",),
}
ROLES = (
    *SPELLINGS,
    *("duration", "start_frame", "end_frame", "segments", "total", "crop", "query", "metadata"),
)
SECOND_OF_ITS_NAME = re.compile(r" \(\d+\)$")


@lru_cache(maxsize=1024)
def meaning(header: str) -> tuple[str, int] | None:
    """The role that a header may have, and its rank among that role's spellings."""
    name = SECOND_OF_ITS_NAME.sub("", header[:100])
    if re.search("[0-9]", name):  # no spelling has one, and most cells that are asked about do
        return None
    joined = "".join(words(name))
    for role, spellings in SPELLINGS.items():
        for rank, spelling in enumerate((role, *spellings)):
            if re.fullmatch(spelling, joined):
                return role, rank
    return None


def spelled(role: str, headers: Iterable[str]) -> list[str]:
    """The headers that are most surely of this role."""
    found = ((header, meaning(header)) for header in headers)
    ranks = {header: meant[1] for header, meant in found if meant and meant[0] == role}
    return [header for header, rank in ranks.items() if rank == min(ranks.values())]
