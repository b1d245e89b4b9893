"""The command line. Each command's module imports the heavy parts only when it runs."""

import gc
import io
import os
import sys
from argparse import SUPPRESS
from collections.abc import Sequence
from importlib import import_module

from kfds.cli.parser import Parser
from kfds.errors import KfdsError
from kfds.version import __version__

COMMANDS = (
    "build",
    "select",
    "list",
    "info",
    "verify",
    "report",
    "export",
    "train",
    "evaluate",
    "predict",
    "compare",
)
RESUMING = ("build", "export", "train", "compare")
INTERRUPTED = 130


def make_parser() -> Parser:
    parser = Parser(prog="kfds", description="Turn video datasets into keyframe datasets.")
    parser.add_argument("--version", action="version", version=f"kfds {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for name in COMMANDS:
        module = import_module(f"kfds.cli.{name}")
        # Options that are not given stay out of the way of the Python functions' own defaults.
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, argument_default=SUPPRESS
        )
        module.configure(command)
        command.set_defaults(run=module.run, resumes=name in RESUMING)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser, resumes = make_parser(), False
    try:
        options = vars(parser.parse_args(arguments))
        if "run" not in options:
            parser.print_help()
            return 2
        resumes = options.pop("resumes") and "dry_run" not in options
        status: int = options.pop("run")(**options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `kfds select ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KfdsError, OSError) as error:
        print(f"kfds: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, KfdsError) else 1
    except KeyboardInterrupt:
        advice = "; the same command continues from here" if resumes else ""
        print(f"\nkfds: interrupted{advice}.", file=sys.stderr)
        return INTERRUPTED


def program() -> int:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`; the next file would take its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    gc.freeze()  # spares the exit a collection over every imported module
    return status
