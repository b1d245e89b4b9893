"""Write a dataset as frame folders, with MMAction2's list files and JSON Lines."""

from kfds.cli.parser import Parser
from kfds.text import plural


def configure(parser: Parser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="its folder or URL")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")


def run(dataset: str, out: str) -> None:
    from kfds.loading.export import export

    print(f"exported {plural(export(dataset, out), 'clip')} to {out}")
