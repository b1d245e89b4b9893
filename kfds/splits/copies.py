"""Which clips are copies or re-encodings of each other.

A clip's signature is its mean picture on a coarse grid, and how that changes over its length. Both
must agree, since clips from one fixed camera share the first.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from kfds.common.arrays import Array, Pixels

SIDE, WAVES = 4, 6  # cells each way; cosines over time, of which the first is the mean
CELLS = SIDE * SIDE
SIGNATURE_BYTES = 2 * WAVES * CELLS
PICTURE_GREYS = 4  # by which the mean pictures may differ
CHANGE_SHARE = 0.2  # of the change, by which that may differ
STILL_GREYS = 0.1  # less change than this is noise, and proves nothing
SLACK_SECONDS, SLACK_SHARE = 0.3, 0.005
TABLES, NEIGHBOURS, BLOCK = 12, 4, 1 << 14


def signature_of(points: Pixels, times: Array) -> Array:
    """[N, S * S] greys on a grid, where S is a multiple of SIDE -> [WAVES, SIDE, SIDE]."""
    span = times[-1] - times[0]
    length = span + (span / max(len(times) - 1, 1) or 1)
    edges = np.append(times - times[0], length) / length
    middles = (edges[:-1] + edges[1:]) / 2
    waves = np.cos(np.pi * np.arange(WAVES)[:, None] * middles) * np.diff(edges)
    waves[1:] -= waves[1:].sum(axis=1, keepdims=True) * waves[0]  # so that a still gives zero
    sums = sum(
        waves[:, start : start + BLOCK].astype(np.float32) @ points[start : start + BLOCK]
        for start in range(0, len(points), BLOCK)
    )
    pooled = round(points.shape[1] ** 0.5) // SIDE
    cells = np.reshape(sums, (WAVES, SIDE, pooled, SIDE, pooled)).mean(axis=(2, 4))
    return np.asarray(cells, "<f2")


def copies_among(signatures: Sequence[bytes], seconds: Sequence[float]) -> list[list[int]]:
    """Sets of their numbers. Still clips are in none, since too little tells them apart."""
    values = np.frombuffer(b"".join(signatures), "<f2").reshape(-1, WAVES, CELLS)
    sets: dict[int, list[int]] = {}  # each member's
    for ones, others in _candidates(values, np.array(seconds)):
        same = _are_same(values[ones], values[others])
        for pair in zip(ones[same].tolist(), others[same].tolist(), strict=True):
            smaller, larger = sorted((sets.setdefault(n, [n]) for n in pair), key=len)
            if smaller is not larger:
                larger += smaller
                sets.update(dict.fromkeys(smaller, larger))
    return sorted(sorted(members) for number, members in sets.items() if members[0] == number)


def _candidates(values: Array, lengths: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs whose changes point the same way, without comparing all with all."""
    bits = len(values).bit_length()
    directions = np.random.default_rng(0).standard_normal((TABLES, (WAVES - 1) * CELLS, bits))
    for table in directions.astype(np.float32) if len(values) > 1 else ():
        blocks = (values[start : start + BLOCK] for start in range(0, len(values), BLOCK))
        codes = np.concatenate([(_change(b) @ table > 0) @ (1 << np.arange(bits)) for b in blocks])
        order = np.lexsort((values[:, 0, 0], lengths.round(), codes))
        for step in range(1, NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            slack = SLACK_SECONDS + SLACK_SHARE * lengths[first]
            close = (codes[first] == codes[second]) & (
                abs(lengths[first] - lengths[second]) <= slack
            )
            for part in np.array_split(np.flatnonzero(close), 1 + close.sum() // BLOCK):
                yield first[part], second[part]


def _change(values: Array) -> Array:
    """Less that of the whole picture, which a flicker or a fade gives to any clip."""
    waves = values[:, 1:].astype(np.float32)
    return np.asarray(waves - waves.mean(axis=2, keepdims=True)).reshape(-1, (WAVES - 1) * CELLS)


def _are_same(first: Array, second: Array) -> Array:
    def size(vectors: Array) -> Array:
        return np.asarray(np.sqrt(np.square(vectors, dtype=np.float32).mean(axis=1)))

    change, other = _change(first), _change(second)
    return np.asarray(
        (size(first[:, 0] - second[:, 0]) <= PICTURE_GREYS)
        & (size(change) > STILL_GREYS)
        & (size(change - other) <= CHANGE_SHARE * size(change))
    )
