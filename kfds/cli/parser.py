"""argparse with one-sentence errors, and the options that several commands share."""

import json
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any, NoReturn

from kfds.errors import InputError


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}.")

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        options, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            allowed = [name for name in self._option_string_actions if name.startswith("--")]
            self.error(f"{self.prog} does not take {unknown[0]!r}; it takes {', '.join(allowed)}")
        return options, unknown


def _typed(convert: Callable[[str], Any], allowed: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return convert(text)
        except ValueError:
            raise ArgumentTypeError(f"must be {allowed}, not {text!r}") from None

    return parse


whole = _typed(int, "a whole number")
number = _typed(float, "a number")
share = _typed(float, "a number in (0, 1]")
side = _typed(lambda text: text if text == "native" else int(text), "a whole number or native")


def parameter(text: str) -> tuple[str, Any]:
    """NAME=VALUE, where a value that is not JSON is text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"must be NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


class Listed(Action):
    """Takes a list with spaces or commas between its items."""

    def __init__(self, item: Callable[[str], Any] = str, **options: Any) -> None:
        super().__init__(nargs="+", **options)
        self.item = item

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None
    ) -> None:
        try:
            items = [self.item(word) for word in ",".join(values).split(",") if word]
        except ArgumentTypeError as error:
            parser.error(f"each of {option} {error}")
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *items])


def add_selection_options(parser: Parser) -> Any:
    group = parser.add_argument_group("selection (give at most one budget)")
    add = group.add_argument
    add("--method", metavar="NAME", help="see kfds list, or module:function (default norm_rows)")
    add("--ratio", type=share, metavar="R", help="budget: this share of each clip's frames")
    add("--frames", type=whole, metavar="K", help="budget: this many frames of each clip")
    add("--threshold", type=number, metavar="T", help="budget: a fixed distance threshold")
    add("--fps", type=number, metavar="F", help="budget: frames per second")
    add("--min-frames", type=whole, metavar="K", help="at least this many, whatever the budget")
    add("--max-frames", type=whole, metavar="K", help="at most this many")
    add(
        "--param",
        dest="params",
        type=parameter,
        action="append",
        metavar="NAME=VALUE",
        help="a parameter of the method; may be repeated",
    )
    add("--seed", type=whole, help="for the random method, shuffling and sampling (default 0)")
    return group


def add_decoding_options(parser: Parser) -> None:
    add = parser.add_argument_group("decoding").add_argument
    add("--decoder", metavar="pyav|decord", help="default pyav")
    add("--keep-damaged", action="store_true", help="keep what decodes of damaged videos")


def add_clip_options(parser: Parser) -> None:
    add = parser.add_argument_group("clips").add_argument
    add("--root", metavar="DIR", help="where the videos or archives lie (default: download)")
    add("--partial", action="store_true", help="build the clips present when some are absent")
    add("--classes", nargs="+", metavar="NAME", help="only these classes, or N for the first N")
    add("--limit", type=whole, metavar="N", help="only N clips, spread over classes and splits")
    add("--clip-seconds", type=number, metavar="S", help="cut clips into pieces of this length")
    add("--holdout", type=number, metavar="R", help="put this share of the groups in a test split")


def add_storage_options(parser: Parser) -> Any:
    group = parser.add_argument_group("storage")
    add = group.add_argument
    add("--size", type=side, metavar="N|native", help="cap on the shorter side (default 256)")
    add("--format", metavar="jpeg|mp4|none", help="default jpeg; none writes just the manifest")
    add("--quality", type=whole, metavar="Q", help="1 to 100 (default 85)")
    return group


def add_training_options(parser: Parser) -> None:
    add = parser.add_argument_group("model and training").add_argument
    add("--model", help="resnet-lstm (default), vgg-lstm, vgg-convlstm or linear")
    add("--backbone", metavar="NAME", help="any timm model name")
    add("--weights", metavar="FILE", help="the backbone's weights, instead of a download")
    add("--preset", metavar="norm-of-rows|action-template", help="a paper's stated settings")
    add("--image-size", type=whole, metavar="N", help="the backbone's input side (default 224)")
    add("--label", metavar="FIELD", help="learn this metadata field instead of the class")
    add("--steps", type=whole, metavar="T", help="pool each clip's keyframes to at most T steps")
    add("--epochs", type=whole, metavar="N")
    add("--batch-size", type=whole, metavar="N")
    add("--learning-rate", type=number, metavar="RATE")
    add_device_option(parser)


def add_device_option(parser: Parser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best present)")
