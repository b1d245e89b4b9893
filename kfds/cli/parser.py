"""argparse with one-sentence errors, and arguments made from the declared options."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from difflib import get_close_matches
from functools import partial
from typing import Any, NoReturn

from kfds.errors import InputError
from kfds.options.base import REQUIRED, Options, declared
from kfds.options.kinds import Option, Several

ACTIONS: dict[str, dict[str, Any]] = {
    "one": {},
    "many": {"action": "extend", "nargs": "+"},
    "repeated": {"action": "append"},
}


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}.")

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        options, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            flags = re.findall(r"^  (--[\w-]+)", self.format_help(), re.MULTILINE)
            nearest = get_close_matches(unknown[0].partition("=")[0], flags, n=1, cutoff=0.75)
            advice = f"the nearest is {nearest[0]}" if nearest else f"see {self.prog} --help"
            self.error(f"{self.prog} does not take {unknown[0]!r}; {advice}")
        return options, unknown

    def add_options(self, group: type[Options]) -> None:
        sections: dict[str, Any] = {"": self}
        options = [option for option in declared(group) if option.flag]
        ranks = {name: rank for rank, name in enumerate(group.usual)}
        if ranks:  # there are too many to list in the line of usage
            arguments = (option.flag for option in options if option.positional)
            self.usage = f"%(prog)s {' '.join(arguments)} [options]"
        for option in sorted(options, key=lambda option: ranks.get(option.name, len(ranks))):
            heading = "usual options" if option.name in ranks else option.heading
            heading = "" if option.positional else heading
            if heading not in sections:
                sections[heading] = self.add_argument_group(heading)
            kind = option.kind
            settings: dict[str, Any] = {"action": "store_true"}
            if kind.words != "none":
                settings = {"type": partial(_parsed, kind), "metavar": kind.metavar}
                settings |= ACTIONS[kind.words]
            if not option.positional:
                settings["dest"] = option.name
            elif option.default is not REQUIRED:
                settings |= {
                    "nargs": "*" if kind.words == "many" else "?",
                    "default": option.default,
                }
            name = option.name if option.positional else option.flag
            sections[heading].add_argument(name, help=option.help, **settings)


def keywords(group: type[Options], parsed: dict[str, Any]) -> dict[str, Any]:
    """The parsed arguments, as the command's Python function takes them."""
    lists = {option.name for option in declared(group) if option.kind.words == "many"}
    return {
        name: [item for word in value or () for item in word] if name in lists else value
        for name, value in parsed.items()
    }


def _parsed(kind: Option, text: str) -> Any:
    try:
        return kind.parse(text)
    except ValueError:
        allowed = (kind.item if isinstance(kind, Several) else kind).allowed
        raise ArgumentTypeError(f"must be {allowed}, not {text!r}") from None
