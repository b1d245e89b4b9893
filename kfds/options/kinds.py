"""The kinds of option. Each reads its value from a command line, and checks it."""

import json
import math
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Rational, Real
from typing import Any, ClassVar, Literal

from kfds.common.region import CROP_FORMS, plain_crop
from kfds.errors import InputError, check_choice, check_positive, check_whole


@dataclass(frozen=True)
class Option:
    """Text, and the base of the other kinds."""

    help: str
    _: KW_ONLY
    metavar: str = "NAME"
    flag: str | None = None  # on the command line, if not --the-keyword; empty for Python only

    words: ClassVar[Literal["none", "one", "many", "repeated"]] = "one"
    allowed: ClassVar[str] = "text"

    def parse(self, text: str) -> Any:
        """Raises ValueError if the text is not `allowed`."""
        return text

    def checked(self, name: str, value: Any) -> Any:
        """The value in its plain form. Raises InputError, with `name`, if it is wrong."""
        return value


@dataclass(frozen=True)
class Location(Option):
    _: KW_ONLY
    metavar: str = "DIR"

    def checked(self, name: str, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a path, not {value!r}.")
        return value


@dataclass(frozen=True)
class Flag(Option):
    words = "none"

    def checked(self, name: str, value: Any) -> bool:
        return bool(value)


@dataclass(frozen=True)
class Choice(Option):
    choices: Collection[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "metavar", "|".join(self.choices))

    def checked(self, name: str, value: Any) -> Any:
        check_choice(name, value, self.choices)
        return value


@dataclass(frozen=True)
class Whole(Option):
    low: int = 1
    high: int | None = None
    _: KW_ONLY
    metavar: str = "N"
    allowed = "a whole number"

    def parse(self, text: str) -> Any:
        return int(text)

    def checked(self, name: str, value: Any) -> int | None:
        check_whole(name, value, self.low, self.high)
        return int(value)


@dataclass(frozen=True)
class Side(Whole):
    """A number of pixels, or native, whose plain form is None."""

    low: int = 2
    _: KW_ONLY
    metavar: str = "N|native"
    allowed = "a whole number or native"

    def parse(self, text: str) -> Any:
        return text if text == "native" else int(text)

    def checked(self, name: str, value: Any) -> int | None:
        if value == "native":
            return None
        return super().checked(f"{name}, unless it is native,", value)


@dataclass(frozen=True)
class Number(Option):
    """Above 0."""

    high: float = math.inf
    allowed = "a number"

    def parse(self, text: str) -> Any:
        return float(text)

    def checked(self, name: str, value: Any) -> float:
        check_positive(name, value, self.high)
        # Through text, so that a float32 0.35 becomes 0.35 and not 0.3499999940395355.
        return float(value if isinstance(value, Rational) else str(value))


@dataclass(frozen=True)
class Distance(Number):
    def checked(self, name: str, value: Any) -> float:
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
        return float(value)


@dataclass(frozen=True)
class Share(Number):
    high: float = 1
    _: KW_ONLY
    metavar: str = "R"
    allowed = "a number in (0, 1]"


@dataclass(frozen=True)
class ProperShare(Share):
    allowed = "a number in (0, 1)"

    def checked(self, name: str, value: Any) -> float:
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(f"{name} must be {self.allowed}, not {value!r}.")
        return float(value)


@dataclass(frozen=True)
class Several(Option):
    """A list of another kind's values; a lone value is a list of one."""

    item: Option = Option("")
    commas: bool = True  # whether commas separate items on a command line, as spaces do
    words = "many"

    def parse(self, text: str) -> list[Any]:
        return [
            self.item.parse(word) for word in (text.split(",") if self.commas else [text]) if word
        ]

    def checked(self, name: str, value: Any) -> list[Any]:
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return [self.item.checked(f"Each of {name}", item) for item in items]


@dataclass(frozen=True)
class Tables(Several):
    """Paths; and from Python also rows, whose plain form is a list of dictionaries."""

    def checked(self, name: str, value: Any) -> list[Any]:
        if isinstance(value, str | os.PathLike):
            return [value]
        if hasattr(value, "iloc") and hasattr(value, "columns"):  # pandas's, which may hold paths
            return [value.reset_index(drop=not any(value.index.names)).to_dict("records")]
        if hasattr(value, "__arrow_c_stream__"):  # an Arrow table, or another kind of DataFrame
            import pyarrow as pa

            try:
                return [pa.table(value).to_pylist()]
            except (pa.ArrowException, ValueError) as error:
                raise InputError(f"The rows cannot be read as a table: {error}.") from error
        if isinstance(value, Mapping | bytes) or not isinstance(value, Iterable):
            raise InputError(f"{name} must be a path, or a list of rows, not {value!r:.80}.")
        items = list(value)
        if items and isinstance(items[0], Mapping):
            return [items]
        return [table for item in items for table in self.checked(f"Each of {name}", item)]


@dataclass(frozen=True)
class Encoding(Option):
    def checked(self, name: str, value: Any) -> str:
        try:
            b"a".decode(value, "ignore")
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{name} must be one such as cp1252, not {value!r}.") from None
        return str(value)


@dataclass(frozen=True)
class Crop(Option):
    """Its plain form is text. From Python it may be four numbers."""

    _: KW_ONLY
    metavar: str = "auto|X,Y,W,H"

    def checked(self, name: str, value: Any) -> str:
        try:
            return plain_crop(value if isinstance(value, str) else ",".join(map(str, value)))
        except (TypeError, ValueError):
            raise InputError(f"{name} must be {CROP_FORMS}, not {value!r}.") from None


@dataclass(frozen=True)
class Subset(Several):
    """Some of an item's choices, whose plain form is in their order, or None."""

    def checked(self, name: str, value: Any) -> Any:
        assert isinstance(self.item, Choice)
        given = super().checked(name, value)
        return [choice for choice in self.item.choices if choice in given] or None


@dataclass(frozen=True)
class Name(Option):
    def checked(self, name: str, value: Any) -> str:
        return str(value)


@dataclass(frozen=True)
class Parameters(Option):
    """A mapping, whose items a command line gives one by one. A value that is not JSON is text."""

    _: KW_ONLY
    metavar: str = "NAME=VALUE"
    words = "repeated"
    allowed = "NAME=VALUE"

    def parse(self, text: str) -> tuple[str, Any]:
        name, value = text.split("=", 1)
        try:
            return name, json.loads(value)
        except ValueError:
            return name, value

    def checked(self, name: str, value: Any) -> Mapping[str, Any]:
        try:
            return dict(value)
        except (TypeError, ValueError):
            raise InputError(f"{name} must map names to values, not {value!r}.") from None


@dataclass(frozen=True)
class Pairs(Parameters):
    """A mapping of text to text, whose items follow one flag."""

    words = "many"  # type: ignore[assignment]

    def parse(self, text: str) -> Any:
        name, value = text.split("=", 1)
        return [(name, value)]
