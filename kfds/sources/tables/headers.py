"""The common spellings of a table's headers."""

import re
from collections.abc import Iterable
from functools import lru_cache

from kfds.sources.labels import words

_THING = "video|vid|clip|file|media"
_PERSON = "subject|participant|person|actor|signer|patient"
_SECONDS = "s|secs?|seconds?"

# Of each role, from the surest to the least. They are matched without case, spaces or underscores.
SPELLINGS = {
    "path": (
        f"({_THING}|frames?|rel|relative|full)?(file)?(path|dir|folder)",
        f"({_THING})(file)?(name)?",
        f"({_THING})id",
        "id|name|key",
    ),
    "label": (
        "(label|class|action|activity|category)(id|idx|index|number)|labels|target",
        "(label|class|action|activity|category|gesture)(name|label|class)?|tag",
    ),
    "split": ("splits|subset|set|partition|usage|phase",),
    "group": ("group(id|name)", f"({_PERSON})(id|no|number)?"),
    "start": (f"(clip|segment)?(time|t)?(start|begin|onset)(time|timestamp)?(in)?({_SECONDS})?",),
    "end": (f"(clip|segment)?(time|t)?(end|stop|finish)(time|timestamp)?(in)?({_SECONDS})?",),
}
ROLES = (*SPELLINGS, "duration", "start_frame", "end_frame", "metadata")


@lru_cache(maxsize=1024)
def meaning(header: str) -> tuple[str, int] | None:
    """The role that a header may have, and its rank among that role's spellings."""
    joined = "".join(words(header[:100]))
    for role, spellings in SPELLINGS.items():
        for rank, spelling in enumerate((role, *spellings)):
            if re.fullmatch(spelling, joined):
                return role, rank
    return None


def spelled(role: str, headers: Iterable[str]) -> dict[str, int]:
    """The headers that may have this role, each with its rank."""
    found = ((header, meaning(header)) for header in headers)
    return {header: meant[1] for header, meant in found if meant and meant[0] == role}


def surest(ranks: dict[str, int]) -> list[str]:
    return [header for header, rank in ranks.items() if rank == min(ranks.values())]
