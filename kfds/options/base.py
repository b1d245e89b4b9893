"""From a dataclass of options to a function that takes them as keywords."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, ClassVar, NamedTuple, ParamSpec, Self, TypeVar, get_args

from kfds.common.text import option_name
from kfds.errors import InputError, storage_errors
from kfds.options.kinds import Flag, Option

REQUIRED = inspect.Parameter.empty

P = ParamSpec("P")
Chosen = TypeVar("Chosen", bound="Options")
Result = TypeVar("Result")


class Declared(NamedTuple):
    name: str
    type: Any
    kind: Option
    default: Any  # REQUIRED if it has none
    positional: bool
    heading: str  # in --help

    @property
    def flag(self) -> str:
        """As a command line spells it; empty if it is for Python only."""
        if self.positional:
            return self.kind.metavar
        return option_name(self.name) if self.kind.flag is None else self.kind.flag

    @property
    def help(self) -> str:
        shown = (
            " ".join(map(str, self.default)) if isinstance(self.default, tuple) else self.default
        )
        silent = shown in (None, "", REQUIRED) or isinstance(shown, bool)
        return self.kind.help + ("" if silent else f" Default: {shown}.")


@dataclass(frozen=True)
class Options:
    """A group of options: fields of the form `name: Annotated[type, kind] = default`."""

    heading: ClassVar[str] = ""
    usual: ClassVar[tuple[str, ...]] = ()  # the names of those that --help shows first

    def __post_init__(self) -> None:
        for option in declared(type(self)):
            value = getattr(self, option.name)
            if value is not None:
                plain = option.kind.checked(option.flag or option.name, value)
                object.__setattr__(self, option.name, plain)

    @classmethod
    def passed(cls, keywords: Mapping[str, Any]) -> Self:
        """From a caller's keywords, in which None stands for an option's default."""
        given = {name: value for name, value in keywords.items() if value is not None}
        options = cls(**given)
        object.__setattr__(options, "_given", given)
        return options

    def given(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """What the caller passed, as it was passed: all of it, or what belongs to `group`."""
        names = {option.name for option in declared(group or type(self))}
        return {name: v for name, v in vars(self).get("_given", {}).items() if name in names}

    def values(self, group: type["Options"]) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in declared(group)}


@dataclass(frozen=True, kw_only=True)
class ProgressOptions(Options):
    progress: Annotated[bool, Flag("Show progress bars.", flag="")] = True


def declared(group: type[Options]) -> tuple[Declared, ...]:
    """The arguments first, and then each group's options, in the order of the base classes."""
    found: dict[str, Declared] = {}
    parameters = inspect.signature(group).parameters
    for owner in group.__mro__[:-1]:
        for name, hint in inspect.get_annotations(owner).items():
            if hasattr(hint, "__metadata__") and name not in found:
                hinted, kind = get_args(hint)
                parameter = parameters[name]
                heading = vars(owner).get("heading", "")
                positional = parameter.kind != inspect.Parameter.KEYWORD_ONLY
                found[name] = Declared(name, hinted, kind, parameter.default, positional, heading)
    return tuple(sorted(found.values(), key=lambda option: not option.positional))


def takes(
    group: Callable[P, Chosen],
) -> Callable[[Callable[[Chosen], Result]], Callable[P, Result]]:
    """Give a function of one `group` object the group's own signature, in editors and `help()`.

    None stands for an option's default.
    """
    assert isinstance(group, type) and issubclass(group, Options)
    options = declared(group)
    signature = inspect.Signature([_parameter(option) for option in options])

    def decorate(function: Callable[[Any], Result]) -> Callable[P, Result]:
        @wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
            try:
                passed = signature.bind(*arguments, **keywords).arguments
            except TypeError as error:
                names = ", ".join(signature.parameters)
                raise InputError(f"{function.__name__}: {error}; it takes {names}.") from None
            with storage_errors():
                return function(group.passed(passed))

        returned = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = signature.replace(return_annotation=returned)
        lines = (f"{option.name}: {option.help}" for option in options)
        listed = (textwrap.fill(line, 96, subsequent_indent="    ") for line in lines)
        described = textwrap.indent("\n".join(listed), "    ")
        call.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:\n{described}"
        return call

    return decorate


def _parameter(option: Declared) -> inspect.Parameter:
    parameter = inspect.Parameter
    return parameter(
        option.name,
        parameter.POSITIONAL_OR_KEYWORD if option.positional else parameter.KEYWORD_ONLY,
        default=option.default,
        annotation=option.type,
    )
