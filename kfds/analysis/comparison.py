"""What `kfds.compare` gives back. Importing it needs no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class ComparisonRow(NamedTuple):
    """A line of results.csv. What does not apply is NaN."""

    method: str
    budget: str
    frames_per_clip: float
    accuracy: float
    macro_f1: float
    difference: float  # from uniform's accuracy, with its 95% interval
    ci_low: float
    ci_high: float
    p_value: float
    coverage: float
    redundancy: float
    diversity: float
    bytes_per_clip: float
    inference_seconds_per_clip: float
    accuracy_low: float  # its 95% interval
    accuracy_high: float
    commonest_class: float  # the accuracy of always guessing it
    detectable: float  # the least difference from uniform that would likely have shown
    measure: str  # "mAP" where clips have several labels: the accuracies are then that


@dataclass(frozen=True)
class Comparison:
    path: Path
    rows: list[ComparisonRow]
    verdict: str
    summary: str = field(repr=False)
