"""Which column of a sheet has which role."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from math import inf

from kfds.common.queries import FROM_LABEL, QUERY
from kfds.common.text import some
from kfds.disk.footage import is_video
from kfds.errors import InputError
from kfds.sources.finding.finder import Finder, length_of
from kfds.sources.labels import SPLIT_NAMES, words
from kfds.sources.tables.headers import ROLES, SPELLINGS, meaning, spelled
from kfds.sources.tables.sheet import NUMBER, WHOLE_NUMBER, Sheet, text_of, value_of
from kfds.sources.tables.templates import fields, getter, place_of
from kfds.sources.tables.unread import unread_roles

SAMPLED_VALUES = 50  # of each column, to see what it holds
SAMPLED_SOURCES = 5
# For each role, those that leave no need of it.
STOOD_FOR = {
    "label": ("segments",),
    "start": ("start_frame", "segments"),
    "end": ("end_frame", "duration", "segments"),
}
TIME_COLUMN = "(time|timestamp|t)(in)?(s|secs?|seconds?)?|seconds?"
FRAME_COLUMN = "frame(id|idx|index|no|num|number)?"
FORMS = "a range has two columns; times are seconds; frames count from 0, without the end"


@dataclass
class Columns:
    roles: dict[str, str]  # each one's column or template; empty where it is not to be read
    names: str  # the column that names the classes whose numbers the label gives
    metadata: dict[str, int]  # by name, the place of each column that is kept
    ignored: list[str]
    may_be_labels: list[str]  # columns to suggest, where none is read as the label

    def described(self) -> str:
        read = [f"{role}={self.roles[role]}" for role in ROLES if self.roles.get(role)]
        text = " ".join(read)
        if self.names:
            text += f"; class names from {self.names}"
        rest = [name for name in self.metadata if name not in (self.names, *self.roles.values())]
        if rest:
            text += f"; metadata: {some(rest)}"
        if self.ignored:
            text += f"; ignored: {some(self.ignored)}"
        return text


class ColumnChooser:
    """A role goes to the column that was given for it, else to the only one that can have it."""

    def __init__(
        self, sheet: Sheet, finder: Finder, given: Mapping[str, str], per_video: bool
    ) -> None:
        self.per_video = per_video
        self.sheet = sheet
        self.finder = finder
        self.roles = dict(given)
        samples: dict[int, dict[str, None]] = defaultdict(dict)
        for _, cells in sheet.rows():
            for place, cell in enumerate(cells):
                if len(samples[place]) < SAMPLED_VALUES and (text := text_of(cell)):
                    samples[place][text[:300]] = None
        self.places = {
            name or f"column_{place + 1}": place
            for place, name in enumerate(sheet.columns)
            if samples[place] or (name and sheet.has_header)
        }
        # A column of nothing but placeholders is filled, and has no values.
        self.filled = {name: place for name, place in self.places.items() if samples[place]}
        self.values = {
            name: [*filter(None, map(value_of, samples[at]))] for name, at in self.places.items()
        }

    def choose(self) -> Columns:
        roles = self.roles
        sheet = self.sheet
        if "path" not in roles:
            roles["path"] = self._path()
        if sheet.has_header:
            for role in SPELLINGS:
                if role not in roles and not roles.keys() & STOOD_FOR.get(role, ()):
                    self._by_header(role)
        elif "label" not in roles:
            self._by_shape()
        if self.per_video and not roles.keys() & {"start", "start_frame", "segments"}:
            self._instants()
        self._check_unread()
        self._check_query()
        read = {role: roles[role] if self._is_filled(role) else "" for role in roles}
        in_frames = [role for role in ("start_frame", "end_frame") if read.get(role)]
        if in_frames and (timed := [role for role in ("start", "end") if read.get(role)]):
            doubt = f"a range cannot have {in_frames[0]} in frames and {timed[0]} in seconds"
            raise sheet.refusal(
                doubt, ("Give both in one unit, or leave one out", [f"{timed[0]}="])
            )
        free = self._free()
        for role in ("segments", "total"):
            if read.get(role) and not self.per_video:
                raise InputError(f"--columns {role}=... is for timed labels: pass --per-video.")
        ignored = list(sheet.ignored)
        # A column that is read under another name, such as action, is kept under its own too.
        kept = [name for name in self.places if roles.get(name.lower()) != name]
        if "metadata" in roles:
            kept = []
            ignored = [*ignored, *free]
        metadata = {name: self.places[name] for name in (kept if sheet.has_header else free)}
        # Labels are most likely words, of which there are few but more than one.
        free.sort(key=lambda n: (self._holds(n, NUMBER.fullmatch), len(self.values[n]) - 1 or inf))
        names = self._names_of(read.get("label", ""))
        return Columns(
            read, names, metadata, ignored, [] if roles.keys() & {"label", "segments"} else free
        )

    def _check_query(self) -> None:
        if not self.roles.get(QUERY):
            return
        if "label" in self.roles and self._places_of("label") & self._places_of(QUERY):
            raise InputError(FROM_LABEL)
        if QUERY in self.places and self.places[QUERY] not in self._places_of(QUERY):
            raise InputError(
                f"The query is stored as the field {QUERY}, which {self.sheet.name} has for "
                "something else: rename that column."
            )

    def _free(self) -> list[str]:
        """The columns that hold something, and have no role yet."""
        used = {place for role in self.roles for place in self._places_of(role)}
        return [name for name, place in self.filled.items() if place not in used]

    def _places_of(self, role: str) -> set[int | None]:
        return {place_of(field, self.sheet.columns) for field in fields(self.roles[role])}

    def _is_filled(self, role: str) -> bool:
        return role == "path" or not self._places_of(role).isdisjoint(self.filled.values())

    def _holds(self, name: str, kind: Callable[[str], object]) -> bool:
        """Whether most of its values are of that kind. A few bad rows are reported later."""
        return 2 * sum(bool(kind(value)) for value in self.values[name]) > len(self.values[name])

    def _path(self) -> str:
        free = self._free() or list(self.places) or ["1"]
        filmed = [name for name in self._free() if self._holds(name, is_video)]
        exact = [name for name in self.places if meaning(name) == ("path", 0)]
        named = exact or spelled("path", filmed or free) or filmed
        if len(named) == 1:
            return named[0]
        found = [n for n in named or self._free() if any(map(self.finder.exists, self.values[n]))]
        # A list begins with its paths, and its numbers may be the names of videos too.
        if not self.sheet.has_header and (not found or free[0] in found):
            return free[0]
        if len(found) == 1 and not named:
            return found[0]
        choices = ((f"If it is {name}", [f"path={name}"]) for name in found or named or free)
        raise self.sheet.refusal("kfds cannot tell which column holds the paths", *choices)

    def _by_header(self, role: str) -> None:
        exact = [name for name in self.places if meaning(name) == (role, 0)]
        if role in ("label", "group") and not exact:
            named = spelled(role, self._free())
        else:
            fitting = [name for name in self._free() if self._fits(role, name)]
            named = exact or spelled(role, fitting)
        if role == "label" and len(named) == 2:  # one may only name the other's numbers
            numbered = [name for name in named if self._names_of(name) in named]
            named = [numbered[0]] if numbered else named
        if len(named) > 1:
            choices = ((f"If it is {name}", [f"{role}={name}"]) for name in named)
            raise self.sheet.refusal(f"{' or '.join(named)} may be the {role}", *choices)
        if named:
            self.roles[role] = named[0]

    def _instants(self) -> None:
        """Timed labels may have one column, of times or of frames."""
        numeric = (name for name in self._free() if self._holds(name, NUMBER.fullmatch))
        for name in numeric:
            joined = "".join(words(name))
            if re.fullmatch(TIME_COLUMN, joined) and self._fits("start", name):
                self.roles.setdefault("start", name)
            elif re.fullmatch(FRAME_COLUMN, joined):
                frame = getter(name, self.sheet.columns)
                if not any(value_of(frame(cells)) == "0" for _, cells in self.sheet.rows()):
                    raise self.sheet.refusal(
                        f"{name} may count from 0 or from 1",
                        ("If from 0", [f"start_frame={name}"]),
                        ("If from 1", [f"start_frame={{{name}}}-1"]),
                    )
                self.roles.setdefault("start_frame", name)

    def _fits(self, role: str, name: str) -> bool:
        if role == "split":
            return self._holds(name, lambda value: value.lower() in SPLIT_NAMES)
        # A timestamp that is a whole number may well count milliseconds.
        is_stamp = "stamp" in name.lower() and all(map(str.isdecimal, self.values[name]))
        return not self.values[name] or (self._holds(name, NUMBER.fullmatch) and not is_stamp)

    def _by_shape(self) -> None:
        """Without a header, a list is `path`, `path label` or `path count label`."""
        free = self._free()
        after_count = free[1:] if free and self._counts_frames(free[0]) else free
        if len(after_count) == 1 and not self._fits("split", free[-1]):
            self.roles["label"] = free[-1]
        elif free:
            splits = [name for name in free if self._fits("split", name)][:1]
            others = [name for name in free if name not in splits]
            choices = [(f"If {name} is the label", [f"label={name}"]) for name in others]
            if len(others) > 1 and not any(self._holds(n, NUMBER.fullmatch) for n in others):
                template = " ".join(f"{{{name}}}" for name in others)
                choices.append(("If they are the words of one label", [f"label={template}"]))
            choices.append(("If there is no label", ["label="]))
            raise self.sheet.refusal(
                "it has no header, so say what its columns are. The roles are path, label, split, "
                "group, start, end, start_frame and end_frame",
                *(
                    (reading, [*pairs, *(f"split={n}" for n in splits)])
                    for reading, pairs in choices
                ),
            )

    def _counts_frames(self, name: str) -> bool:
        """Whether its numbers are those of the frames of the first sources that are found."""
        if not all(map(str.isdecimal, self.values[name])):
            return False
        path, count = (getter(column, self.sheet.columns) for column in (self.roles["path"], name))
        located = ((self.finder.locate(path(row)), count(row)) for _, row in self.sheet.rows())
        lengths = ((length_of(location), text) for location, text in located if location)
        sample = list(islice(lengths, SAMPLED_SOURCES))
        # Tools that extract frames often count one more or less.
        return bool(sample) and all(
            length and length.frames > 2 and text.isdecimal() and abs(length.frames - int(text)) < 2
            for length, text in sample
        )

    def _names_of(self, label: str) -> str:
        """A column of words that go one to one with the label's numbers."""
        if not self.values.get(label) or not self._holds(label, WHOLE_NUMBER.fullmatch):
            return ""
        for name in spelled("label", (name for name in self._free() if name != label)):
            number_in = getter(label, self.sheet.columns)
            words_in = getter(name, self.sheet.columns)
            pairs = {(value_of(number_in(row)), words_in(row)) for _, row in self.sheet.rows()}
            if len(dict(pairs)) == len({name for _, name in pairs}) == len(pairs):
                return name
        return ""

    def _check_unread(self) -> None:
        """Refuse columns that may give a range or a split, and would pass for metadata.

        Unread, they would give whole videos for ranges, and put test rows in training.
        """
        read = set(self.roles)
        read |= {bound for bound, others in STOOD_FOR.items() if read.intersection(others)}
        has_start = "start" in self.roles and self._is_filled("start")
        unread = unread_roles(
            {n: self.values[n] for n in self._free() if self.values[n]}, has_start
        )
        found = {name: role for name, role in unread.items() if role not in read}
        if not found:
            return
        reading = [f"{_role_for(name, role)}={name}" for name, role in found.items()]
        raise self.sheet.refusal(
            f"{some([*found])} may be meant as the {' and '.join(dict.fromkeys(found.values()))}, "
            "in a form that kfds does not read unasked",
            (f"To read them ({FORMS})", reading),
            ("To keep them as metadata", [f"{role}=" for role in dict.fromkeys(found.values())]),
        )


def _role_for(header: str, meant: str) -> str:
    if meant == "end" and re.search("dur|len", header.lower()):
        return "duration"
    return f"{meant}_frame" if "frame" in header.lower() and meant != "split" else meant
