"""What training, scoring and predicting give back. Importing it needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from kfds.common.text import columns, plural
from kfds.training.uncertainty import accuracy_interval, commonest_share

FEW_GROUPS = 6  # with fewer, even a perfect score has a wide interval


class ClassScores(Struct, omit_defaults=True):
    precision: float
    recall: float
    f1: float
    support: int  # how many clips are of this class
    average_precision: float | None = None  # with several labels, where any clip is of it


class ClipPrediction(Struct, omit_defaults=True):
    """With several labels, `truth` is `predicted` if that is among them, else the main one."""

    key: str
    source_sha256: str
    group: str
    truth: str
    predicted: str
    probability: float  # of the predicted class
    labels: list[str] = []
    probabilities: list[float] = []  # of each of the scores' `classes`


class Scores(Struct):
    clips: int
    accuracy: float
    top5: float | None  # None with five classes or fewer
    macro_f1: float
    per_class: dict[str, ClassScores]
    predictions: list[ClipPrediction]
    leaking: int = 0  # clips that share a group or frames with those trained on
    interval: tuple[float, float] | None = None  # of the accuracy: 95%, over groups
    commonest: float | None = None  # the accuracy of always guessing the commonest class
    # The rest is for clips with several labels.
    classes: list[str] = []
    mean_average_precision: float | None = None  # over the classes other than background
    precision_interval: tuple[float, float] | None = None  # of that: 95%, over groups
    guessed_precision: float | None = None  # what scores drawn at random would give

    def __post_init__(self) -> None:
        if self.commonest is None:  # new scores, or those of a run of format 1
            hits = [clip.truth == clip.predicted for clip in self.predictions]
            groups = [clip.group for clip in self.predictions]
            self.interval = accuracy_interval(hits, groups, len(self.predictions))
            self.commonest = commonest_share([clip.truth for clip in self.predictions])

    @property
    def summary(self) -> str:
        groups = len({clip.group for clip in self.predictions})
        bounds = self.precision_interval if self.classes else self.interval
        guessed = (self.guessed_precision if self.classes else self.commonest) or 0
        low, high = bounds or (0, 1)
        interval = f"95%: {low:.3f} to {high:.3f}" if bounds else "no interval"
        if self.classes:
            text = f"mAP {self.mean_average_precision:.3f} ({interval}), guessing {guessed:.3f}"
        else:
            text = f"accuracy {self.accuracy:.3f} ({interval}), commonest class {guessed:.3f}"
        if self.top5 is not None:
            text += f", top-5 {self.top5:.3f}"
        text += f", macro F1 {self.macro_f1:.3f}"
        text += f" on {plural(self.clips, 'clip')} in {plural(groups, 'group')}"
        may_be_guessing = low <= guessed
        if may_be_guessing and groups < FEW_GROUPS:
            text += "; too few groups to tell it from guessing"
        elif may_be_guessing:
            text += "; not clearly better than guessing"
        if self.leaking:
            text += f"; LEAKS: {self.leaking:,} share a group or frames with training clips"
        return text

    @property
    def by_class(self) -> str:
        """As a table."""
        rows = [("class", "clips", "AP", "precision", "recall", "F1")]
        for name, found in self.per_class.items():
            values = found.average_precision, found.precision, found.recall, found.f1
            ap, precision, recall, f1 = (
                "" if value is None else f"{value:.3f}" for value in values
            )
            rows.append((name, f"{found.support:,}", ap, precision, recall, f1))
        return columns(rows)

    def __repr__(self) -> str:
        return f"<Scores: {self.summary}>"


class ClipCounts(Struct):
    train: int
    val: int
    test: int
    left_out: int  # for sharing a group or frames with a test clip
    val_left_out: int = 0  # of the dataset's val clips, because val and train share them
    unlabelled: int = 0  # left out for lacking the field that is learnt


class Metrics(Struct):
    """A run's metrics.json."""

    val: Scores | None
    test: Scores | None
    clips: ClipCounts
    official_val: bool  # the dataset's own val split, not one held out from training
    refit: bool  # trained again with the held-out clips, once they had chosen the epoch
    feature_shape: list[int]
    best_epoch: int
    history: list[dict[str, float | None]]


@dataclass(frozen=True)
class TrainResult:
    path: Path
    metrics: Metrics = field(repr=False)
    summary: str


class PredictedSegment(NamedTuple):
    start: float
    end: float
    class_name: str
    probability: float  # its mean over that time


class Window(NamedTuple):
    start: float
    end: float
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Prediction:
    video: str
    probabilities: dict[str, float]  # by class, the likeliest first
    frame_indices: list[int]
    seconds: float  # decoding, selection and the model; not loading the model
    error: str | None = None  # why the video, or some of its windows, could not be read
    # For a run on windows. `probabilities` then has each class's highest.
    segments: list[PredictedSegment] | None = None
    windows: list[Window] | None = None  # if they were asked for

    def record(self) -> dict[str, Any]:
        """For JSON."""
        lists = {"segments": self.segments, "windows": self.windows}
        fields = {name: value for name, value in vars(self).items() if name not in lists}
        given = {name: items for name, items in lists.items() if items is not None}
        return fields | {name: [item._asdict() for item in items] for name, items in given.items()}
