"""Average linkage, in which one chance likeness cannot chain two recordings together.

SciPy has it too, but would make the base install a quarter larger.
"""

from typing import NamedTuple

import numpy as np

from kfds.common.arrays import Array


class Cluster(NamedTuple):
    members: Array
    parts: list["Cluster"]  # the two that it was joined from, unless they are single


def clusters(likeness: Array, least: float) -> list[Cluster]:
    """Join sets while the pairs between two of them average `least` in the [N, N] `likeness`."""
    between = np.maximum(likeness, likeness.T, dtype=np.float32)  # rounding may have skewed it
    np.fill_diagonal(between, -np.inf)
    growing = {number: Cluster(np.array([number]), []) for number in range(len(between))}
    finished: list[Cluster] = []
    chain: list[int] = []  # each is the nearest to the one before, so it ends in a mutual pair
    while growing:
        chain = chain or [next(iter(growing))]
        last = chain[-1]
        nearest = int(between[last].argmax())
        if between[last, nearest] < least:
            finished.append(growing.pop(chain.pop()))
        elif len(chain) == 1 or between[last, nearest] > between[last, chain[-2]]:
            chain.append(nearest)
            continue
        else:
            kept = chain[-2]
            chain = chain[:-2]
            pair = growing[kept], growing.pop(last)
            sizes = [len(part.members) for part in pair]
            between[kept] = between[:, kept] = np.average(between[[kept, last]], 0, sizes)
            members = np.concatenate([part.members for part in pair])
            growing[kept] = Cluster(members, [part for part in pair if len(part.members) > 1])
        between[:, last] = -np.inf
    return [cluster for cluster in finished if len(cluster.members) > 1]
