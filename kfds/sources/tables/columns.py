"""Which column of a sheet has which role."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NoReturn

from kfds.errors import InputError
from kfds.footage import is_video
from kfds.sources.labels import SPLIT_NAMES, words
from kfds.sources.tables import unread
from kfds.sources.tables.headers import ROLES, spelled, surest
from kfds.sources.tables.sheet import Sheet, text_of
from kfds.sources.tables.templates import fields, place_of
from kfds.text import some

SAMPLED_VALUES = 50  # of each column, to see what it holds
SAME_BOUND = {"start": ("start_frame",), "end": ("end_frame", "duration")}
WHOLE = re.compile(r"-?\d+")


@dataclass
class Columns:
    roles: dict[str, str]  # each one's column or template; empty where it is not to be read
    names: str  # the column that names the classes whose numbers the label gives
    metadata: dict[str, int]  # by name, the place of each column that is kept

    def described(self) -> str:
        read = [f"{role}={self.roles[role]}" for role in ROLES if self.roles.get(role)]
        named = [f"class names from {self.names}"] if self.names else []
        used = {self.names, *self.roles.values()}
        rest = [name for name in self.metadata if name not in used]
        return "; ".join([" ".join(read), *named, *([f"metadata: {some(rest)}"] if rest else [])])


class ColumnChooser:
    """A role goes to the column that was given for it, else to the one that plainly has it."""

    def __init__(self, sheet: Sheet, exists: Callable[[str], bool]) -> None:
        self.sheet, self.exists = sheet, exists
        samples: dict[int, set[str]] = defaultdict(set)
        for _, cells in sheet.rows():
            for place, cell in enumerate(cells):
                if len(samples[place]) < SAMPLED_VALUES and (text := text_of(cell)):
                    samples[place].add(text[:300])
        self.places = {
            name or f"column_{place + 1}": place
            for place, name in enumerate(sheet.columns)
            if name or samples[place]
        }
        self.values = {name: samples[place] for name, place in self.places.items()}
        self.roles: dict[str, str] = {}

    def choose(self, given: Mapping[str, str]) -> Columns:
        own = {name.lower(): name for name in self.places if name.lower() in ROLES[:6]}
        listed = self.sheet.roles
        own = {r: name for r, name in own.items() if not given.keys() & SAME_BOUND.get(r, ())}
        self.roles = roles = own | (listed or {}) | dict(given)
        if "path" not in roles:
            roles["path"] = self._path()
        if listed is not None and "label" not in roles and len(self.places) > 1:
            self._refuse("which holds the labels", f"path={roles['path']}", "label=NUMBER")
        self._guess("label")
        self._guess("split", _are_splits)
        self._guess("group")
        for bound, others in SAME_BOUND.items():
            if not roles.keys() & others:
                self._guess(bound, _are_seconds)
        self._check_unread()
        roles = {role: roles[role] if self._is_filled(role) else "" for role in roles}
        in_frames = [role for role in ("start_frame", "end_frame") if roles.get(role)]
        if in_frames and (timed := [role for role in SAME_BOUND if roles.get(role)]):
            raise InputError(
                f"{self.sheet.name}: a range cannot have {in_frames[0]} in frames and {timed[0]} "
                f"in seconds. Give both in one unit, with {_option(timed[0] + '=')} if need be."
            )
        metadata = {
            name: place
            for name, place in self.places.items()
            if self.roles.get(name.lower()) != name
            and "metadata" not in roles
            and not (listed is not None and name in self.roles.values())
        }
        return Columns(roles, self._names(roles.get("label", "")), metadata)

    def _free(self) -> list[str]:
        """The columns that hold something, and have no role yet."""
        used = {self._place(field) for own in self.roles.values() for field in fields(own)}
        return [name for name, at in self.places.items() if at not in used and self.values[name]]

    def _place(self, field: str) -> int | None:
        return place_of(field, self.sheet.columns)

    def _is_filled(self, role: str) -> bool:
        places = {self._place(field) for field in fields(self.roles.get(role, ""))}
        filled = {place for name, place in self.places.items() if self.values[name]}
        return bool(places) and (places <= filled or role == "path")

    def _path(self) -> str:
        filmed = [name for name in self._free() if _mostly(is_video, self.values[name])]
        named = surest(spelled("path", filmed or self._free())) or filmed
        if len(named) == 1:
            return named[0]
        found = (
            n for n in named or self._free() if any(map(self.exists, islice(self.values[n], 9)))
        )
        label = surest(spelled("label", self.places)) or ["COLUMN"]
        likely = next(found, (named or ["COLUMN"])[0])
        self._refuse("which holds the videos' paths", f"path={likely}", f"label={label[0]}")

    def _guess(self, role: str, fits: Callable[[str, set[str]], bool] | None = None) -> None:
        if role not in self.roles:
            ranks = spelled(role, (n for n in self._free() if not fits or fits(n, self.values[n])))
            if len(named := surest(ranks)) > 1:
                self._refuse(f"whether {' or '.join(named)} is the {role}", f"{role}={named[0]}")
            if named:
                self.roles[role] = named[0]

    def _names(self, label: str) -> str:
        """A column of words that go one to one with the label's numbers."""
        if not self.values.get(label) or not all(map(WHOLE.fullmatch, self.values[label])):
            return ""
        for name in spelled("label", self._free()):
            at = self.places[label], self.places[name]
            pairs = {
                (text_of(cells[at[0]]), text_of(cells[at[1]]))
                for _, cells in self.sheet.rows()
                if len(cells) > max(at)
            }
            if all(len({pair[side] for pair in pairs}) == len(pairs) for side in (0, 1)):
                return name
        return ""

    def _check_unread(self) -> None:
        """As metadata, they would give whole videos for ranges, and put test rows in training."""
        read = set(self.roles)
        read |= {bound for bound, others in SAME_BOUND.items() if read.intersection(others)}
        values = {name: {value.lower() for value in self.values[name]} for name in self._free()}
        meant = unread.meanings(values, self._is_filled("start"))
        found = {n: own for n, own in meant.items() if own.replace("range", "start") not in read}
        if not found:
            return
        wanted = {"range": "a start and an end", "split": "the split"}
        meanings = [f"{name} as {wanted.get(m, f'the {m}')}" for name, m in found.items()]
        pairs = [f"{_role_for(name, own)}={name}" for name, own in found.items() if own != "range"]
        how = f"Say so with {_option(*pairs)}" if pairs else "Give a range two columns"
        blanks = _option(
            *dict.fromkeys(f"{own.replace('range', 'start')}=" for own in found.values())
        )
        raise InputError(
            f"{self.sheet.name} has columns that kfds would not read, but that seem to be meant "
            f"so: {some(meanings)}. {how} (times are seconds; frames count from 0, without the "
            f"end; a split is train, val or test). To keep them as metadata: {blanks}"
        )

    def _refuse(self, what: str, *pairs: str) -> NoReturn:
        raise InputError(
            f"{columns_of(self.sheet)}, and kfds cannot tell {what}. "
            f"Say so, as in: {_option(*pairs)}"
        )


def columns_of(sheet: Sheet) -> str:
    if sheet.roles is None:
        return f"{sheet.name} has the columns {some([name for name in sheet.columns if name], 40)}"
    first = next((cells for _, cells in sheet.rows()), [])
    listed = [f"{number} ({cell[:40]})" for number, cell in enumerate(first, 1)]
    return f"{sheet.name} has no header row, and the columns {some(listed, 40)}"


def _option(*pairs: str) -> str:
    return shlex.join(["--columns", *pairs])


def _role_for(header: str, meant: str) -> str:
    named = "".join(words(header))
    if meant == "end" and re.search("dur|len", named):
        return "duration"
    return f"{meant}_frame" if "frame" in named and meant != "split" else meant


def _are_splits(header: str, values: set[str]) -> bool:
    return all(set(words(value)) <= SPLIT_NAMES.keys() and words(value) for value in values)


def _are_seconds(header: str, values: set[str]) -> bool:
    """A timestamp that is a whole number may well count milliseconds."""
    if "stamp" in header.lower() and not any(re.search("[.,:]", value) for value in values):
        return False
    return _mostly(re.compile(r"[\d.,:]{1,20}([eE][+-]?\d+)?( \(.*)?").fullmatch, values)


def _mostly(holds: Callable[[str], object], values: set[str]) -> bool:
    return 2 * sum(bool(holds(value)) for value in values) > len(values)
