"""What a comparison has shown, and what it could not have shown."""

import math
from collections.abc import Collection

from kfds.analysis.grid import BASELINE, Cell
from kfds.analysis.statistics import Difference
from kfds.common.text import some
from kfds.training.uncertainty import ALPHA

Differences = dict[Cell, Difference]


def level_for(differences: Differences) -> float:
    """Among many comparisons some 95% intervals miss zero by chance, so the level is divided."""
    return ALPHA / max(1, len(differences))


def verdict(
    differences: Differences, guessing: Collection[Cell] = (), measure: str = "accuracy"
) -> str:
    """`guessing` are the cells whose models are not clearly better than the commonest class."""
    tested = {cell: d for cell, d in differences.items() if not math.isnan(d.p_value)}
    if not tested:
        return f"No verdict: that takes a method other than {BASELINE}, and two test groups."
    level = level_for(differences)
    reach = _reach([difference.detectable(level) for difference in tested.values()])
    if all(cell in guessing and cell.baseline in guessing for cell in tested):
        return (
            "No verdict: the models are no better than guessing, as far as these clips can show, "
            f"so their scores say nothing of the methods. {reach} Add clips, or try a stronger "
            "--backbone or --finetune."
        )
    sure = "at the 95% level"
    if len(tested) > 1:
        sure += f", allowing for {len(tested)} comparisons"
    clear = [
        f"{_named(cell)} is {abs(100 * d.mean):.1f} points {'better' if d.mean > 0 else 'worse'}"
        for cell, d in tested.items()
        if d.p_value < level
    ]
    said = f"Verdict: no difference in {measure} from {BASELINE} was found, {sure}. {reach}"
    if clear:
        rest = f"; the others show no difference. {reach}" if len(clear) < len(tested) else "."
        said = f"Verdict: against {BASELINE}, {some(clear, 8)}, {sure}{rest}"
    if guessing:
        said += f" Not clearly better than guessing: {some(sorted(map(_named, guessing)))}."
    return said


def _reach(detectable: list[float]) -> str:
    points = " to ".join(dict.fromkeys(f"{100 * f(detectable):.0f}" for f in (min, max)))
    return f"A difference of under about {points} points could have gone undetected."


def _named(cell: Cell) -> str:
    return f"{cell.method} at {cell.budget}"
