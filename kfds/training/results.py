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
    support: int  # its clips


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
        if self.commonest is None:  # so runs of format 1 get them too
            own = self.predictions
            hits, groups = [p.truth == p.predicted for p in own], [p.group for p in own]
            self.interval = accuracy_interval(hits, groups, len(own))
            self.commonest = commonest_share([p.truth for p in own])

    @property
    def summary(self) -> str:
        groups = plural(count := len({own.group for own in self.predictions}), "group")
        low, high = self.interval or (0, 1)
        parts = [
            f"accuracy {self.accuracy:.3f} "
            + (f"(95%: {low:.3f} to {high:.3f})" if self.interval else "(no interval)"),
            f"commonest class {self.commonest:.3f}",
            *([] if self.top5 is None else [f"top-5 {self.top5:.3f}"]),
            f"macro F1 {self.macro_f1:.3f} on {plural(self.clips, 'clip')} in {groups}",
        ]
        marks = ["not clearly better than guessing"] * (low <= (self.commonest or 0))
        if marks and count < FEW_GROUPS:
            marks = ["too few groups to tell it from guessing"]
        marks += [f"LEAKS: {self.leaking:,} share a group or frames with training clips"] * bool(
            self.leaking
        )
        return "; ".join([", ".join(parts), *marks])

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
