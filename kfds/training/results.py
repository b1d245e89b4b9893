"""What training, scoring and predicting give back. Importing it needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct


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
    top5: float
    macro_f1: float
    per_class: dict[str, ClassScores]
    predictions: list[ClipPrediction]

    @property
    def summary(self) -> str:
        return (
            f"accuracy {self.accuracy:.3f}, top-5 {self.top5:.3f}, "
            f"macro F1 {self.macro_f1:.3f} on {self.clips:,} clips"
        )

    def __repr__(self) -> str:
        return f"<Scores: {self.summary}>"


class ClipCounts(Struct):
    train: int
    val: int
    test: int
    left_out: int  # for sharing a group or frames with a test clip
    val_left_out: int = 0  # of the dataset's val clips, because val and train share them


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
