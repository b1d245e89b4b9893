"""The options of the commands that read a built dataset."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from kfds.locations import Place
from kfds.options.base import Options
from kfds.options.kinds import Location, Whole

DATASET = Location("The dataset's folder or URL, or its manifest file.")


@dataclass(frozen=True)
class DatasetOptions(Options):
    dataset: Annotated[Place, DATASET]


@dataclass(frozen=True)
class ExportOptions(Options):
    dataset: Annotated[Place, DATASET]
    out: Annotated[Place, Location("A new or empty local folder.", metavar="OUT")]


@dataclass(frozen=True)
class ReportOptions(DatasetOptions):
    _: KW_ONLY
    out: Annotated[
        Place | None, Location("Default: report.html in the dataset's folder.", metavar="FILE")
    ] = None
    root: Annotated[
        Place | None, Location("The videos, which add score curves and distance matrices.")
    ] = None
    clips: Annotated[int, Whole("How many clips to show.", 0, 1000)] = 12
