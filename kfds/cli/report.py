"""Write one self-contained HTML page that shows what a dataset kept."""

from typing import Any

from kfds.cli.parser import Parser, whole


def configure(parser: Parser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DIR", help="its folder or URL")
    add("--out", metavar="FILE", help="default: report.html in the dataset's folder")
    add("--root", metavar="DIR", help="the videos: adds score curves and distance matrices")
    add("--clips", type=whole, metavar="N", help="how many clips to show (default 12)")


def run(**options: Any) -> None:
    from kfds.analysis.report import write_report

    print(write_report(**options))
