"""The options of the commands that read a built dataset."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from kfds.disk.locations import Place
from kfds.options.base import Options, ProgressOptions
from kfds.options.kinds import Choice, Flag, Location, Option, Several, Whole

DATASET = Location("The dataset's folder or URL, or its manifest file.")


@dataclass(frozen=True)
class DatasetOptions(Options):
    dataset: Annotated[Place, DATASET]


@dataclass(frozen=True)
class ExportOptions(Options):
    dataset: Annotated[Place, DATASET]
    out: Annotated[Place, Location("A new or empty local folder.", metavar="OUT")]
    _: KW_ONLY
    as_: Annotated[
        str,
        Choice(
            "A folder for each clip, with MMAction2's lists; one flat folder with a CSV; or "
            "conversations, for LLaMA-Factory and ms-swift, or in parts for TRL.",
            ("folders", "images", "chat", "chat-parts"),
            flag="--as",
        ),
    ] = "folders"
    prompt: Annotated[
        str | None,
        Option("For chat: a field with a question or a conversation, or a text.", metavar="FIELD"),
    ] = None
    answer: Annotated[
        str | None, Option("For chat: a field, or a text with {fields} in it.", metavar="FIELD")
    ] = None


@dataclass(frozen=True)
class MergeOptions(ProgressOptions):
    datasets: Annotated[
        Sequence[Place] | Place,
        Several("Their folders or URLs.", Location(""), False, metavar="DIR"),
    ]
    _: KW_ONLY
    out: Annotated[Place | None, Location("A folder or URL for the merged dataset.")] = None
    shard_size: Annotated[int | None, Whole("Clips per shard. Default: theirs.")] = None
    overwrite: Annotated[bool, Flag("Replace a dataset that kfds made in that folder.")] = False


@dataclass(frozen=True)
class ReportOptions(Options):
    dataset: Annotated[Place, Location("A dataset's folder, URL or manifest; or a run's folder.")]
    _: KW_ONLY
    out: Annotated[
        Place | None, Location("Default: report.html in that folder.", metavar="FILE")
    ] = None
    root: Annotated[
        Place | None, Location("The videos, which add score curves and distance matrices.")
    ] = None
    data: Annotated[
        Place | None, Location("A run's dataset, if it has moved.", metavar="DATASET")
    ] = None
    clips: Annotated[int, Whole("How many clips to show.", 0, 1000)] = 12
