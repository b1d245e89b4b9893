"""The clips that a build will make, with what has been found out about them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kfds.clips.clip import Clip
from kfds.store.header import Looks


@dataclass
class Listing:
    clips: list[Clip]
    class_names: list[str]  # a clip's label is the place of its class among them
    folds: int = 1
    has_splits: bool = True
    notes: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)  # what may hold more videos, and why
    class_numbers: dict[str, int] = field(default_factory=dict)  # as the tables call each
    unlisted: list[str] = field(default_factory=list)  # sources under the root that no clip is of
    columns: list[str] = field(default_factory=list)  # how the tables were read
    looks: Looks | None = None  # None unless they were compared
    joined: list[str] = field(default_factory=list)  # the groups that looks have made
    real_names: dict[str, str] = field(default_factory=dict)  # by alias, under --anonymize
    alias: Callable[[str], str] | None = None  # of a source's name, under --anonymize
    owners_notes: list[str] = field(default_factory=list)  # to show, but not to store
