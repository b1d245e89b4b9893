"""The command line. The heavy parts are imported only when a command runs."""

import gc
import io
import logging
import os
import sys
from argparse import SUPPRESS
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kfds.cli.commands import COMMANDS
from kfds.cli.parser import Parser, keywords
from kfds.errors import KfdsError
from kfds.version import __version__

INTERRUPTED = 130


def make_parser() -> Parser:
    parser = Parser(prog="kfds", description="Turn video datasets into keyframe datasets.")
    parser.add_argument("--version", action="version", version=f"kfds {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands", dest="command")
    for name, command in COMMANDS.items():
        # With SUPPRESS, an option that is not given gets the Python function's default.
        about = command.run.__doc__
        subparser = commands.add_parser(
            name, help=about, description=about, argument_default=SUPPRESS
        )
        subparser.add_options(command.options)
        for flag, settings in command.extra_flags.items():
            subparser.add_argument(flag, **settings)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    resumes = False
    try:
        options = vars(parser.parse_args(arguments))
        command = COMMANDS.get(options.pop("command"))
        if command is None:
            parser.print_help()
            return 2
        resumes = command.resumes and "dry_run" not in options
        with _messages_on_stderr():
            status = command.run(**keywords(command.options, options))
        sys.stdout.flush()
        return status or 0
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


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    logger = logging.getLogger("kfds")
    handler = logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def program() -> int:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`: keep other files off its descriptor
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    # torch's threads spin while they wait for each other, which starves them on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    status = main()
    gc.freeze()  # or Python would run a slow garbage collection on exit
    return status
