"""What training, scoring and predicting give back. Importing it needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from kfds.common.text import plural
from kfds.training.uncertainty import accuracy_interval, commonest_share

FEW_GROUPS = 6  # with fewer, even a perfect score has a wide interval


class ClassScores(Struct):
    precision: float
    recall: float
    f1: float
    support: int  # how many clips are of this class


class ClipPrediction(Struct):
    key: str
    source_sha256: str
    group: str
    truth: str
    predicted: str
    probability: float  # of the predicted class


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

    def __post_init__(self) -> None:
        if self.commonest is None:  # new scores, or those of a run of format 1
            hits = [clip.truth == clip.predicted for clip in self.predictions]
            groups = [clip.group for clip in self.predictions]
            self.interval = accuracy_interval(hits, groups, len(self.predictions))
            self.commonest = commonest_share([clip.truth for clip in self.predictions])

    @property
    def summary(self) -> str:
        groups = len({clip.group for clip in self.predictions})
        low, high = self.interval or (0, 1)
        interval = f"95%: {low:.3f} to {high:.3f}" if self.interval else "no interval"
        text = f"accuracy {self.accuracy:.3f} ({interval}), commonest class {self.commonest:.3f}"
        if self.top5 is not None:
            text += f", top-5 {self.top5:.3f}"
        text += f", macro F1 {self.macro_f1:.3f}"
        text += f" on {plural(self.clips, 'clip')} in {plural(groups, 'group')}"
        may_be_guessing = low <= (self.commonest or 0)
        if may_be_guessing and groups < FEW_GROUPS:
            text += "; too few groups to tell it from guessing"
        elif may_be_guessing:
            text += "; not clearly better than guessing"
        if self.leaking:
            text += f"; LEAKS: {self.leaking:,} share a group or frames with training clips"
        return text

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


@dataclass(frozen=True)
class Prediction:
    video: str
    probabilities: dict[str, float]  # by class, the likeliest first
    frame_indices: list[int]
    seconds: float  # decoding, selection and the model; not loading the model
    error: str | None = None  # why the video could not be read; the rest is then empty
