"""How far an accuracy can be trusted. It needs no torch."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

ALPHA = 0.05


def accuracy_interval(
    hits: Sequence[bool], groups: Sequence[str], clips: int
) -> tuple[float, float] | None:
    """Korn and Graubard's 95% interval, in which groups are the independent unit.

    It is the exact binomial one for as many independent clips as these are worth. A clip may have
    several `hits`, from several runs. None with fewer than two groups.
    """
    from scipy.special import betaincinv, stdtrit

    members = np.unique(groups, return_inverse=True)[1]
    count = int(members.max()) + 1
    share = float(np.mean(hits))
    if count < 2:
        return None
    residuals = np.bincount(members, np.array(hits) - share) / len(hits)
    variance = count / (count - 1) * float(residuals @ residuals)
    # Where every group scores alike, nothing shows that its clips are independent.
    worth = min(clips, share * (1 - share) / variance) if variance > 1e-12 else count
    worth *= (stdtrit(clips - 1, ALPHA / 2) / stdtrit(count - 1, ALPHA / 2)) ** 2
    right, wrong = share * worth, (1 - share) * worth
    low = betaincinv(right, wrong + 1, ALPHA / 2) if right else 0
    return float(low), float(betaincinv(right + 1, wrong, 1 - ALPHA / 2) if wrong else 1)


def commonest_share(truths: Sequence[str]) -> float:
    """The accuracy of always guessing the commonest of these clips' classes."""
    return max(Counter(truths).values()) / len(truths)
