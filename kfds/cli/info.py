"""Describe a built dataset."""

from kfds.cli.parser import Parser
from kfds.text import columns


def configure(parser: Parser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="its folder, URL or manifest file")


def run(dataset: str) -> None:
    from kfds.store.manifest import Manifest

    header = Manifest(dataset).header
    versions = ", ".join(f"{name} {version}" for name, version in header.versions.items())
    made = [
        ("command", header.command()),
        ("format", f"version {header.format_version} ({versions})"),
    ]
    print(columns([*header.facts(), *made]))
