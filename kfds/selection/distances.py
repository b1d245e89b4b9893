"""The five distances of the Norm of Rows paper (equations 1 to 8), on D = F1 - F2.

A row of squared differences sums to a whole number below 2**24, so float32 holds it exactly.
"""

from dataclasses import dataclass

import numpy as np

from kfds.common.arrays import Array
from kfds.selection.threshold import ThresholdMethod


def _row_energy(differences: Array) -> Array:
    energy: Array = np.vecdot(differences, differences)
    return energy


@dataclass(frozen=True)
class NormRows(ThresholdMethod):
    summary = "threshold on the largest row norm of the difference from the last keyframe"

    @staticmethod
    def magnitude(differences: Array) -> Array:
        return np.asarray(np.sqrt(_row_energy(differences).max(axis=1), dtype=np.float64))


@dataclass(frozen=True)
class NormCols(ThresholdMethod):
    summary = "the same, on the largest column norm"

    @staticmethod
    def magnitude(differences: Array) -> Array:
        energy = np.ones(differences.shape[1], np.float32) @ np.square(differences)
        return np.asarray(np.sqrt(energy.max(axis=1), dtype=np.float64))


@dataclass(frozen=True)
class Euclidean(ThresholdMethod):
    summary = "the same, on the Euclidean distance"

    @staticmethod
    def magnitude(differences: Array) -> Array:
        return np.asarray(np.sqrt(EigenSum.magnitude(differences)))


@dataclass(frozen=True)
class EigenSum(ThresholdMethod):
    summary = "the same, on the sum of the eigenvalues of D·Dᵀ (the squared Euclidean distance)"
    squared = True

    @staticmethod
    def magnitude(differences: Array) -> Array:
        return np.asarray(_row_energy(differences).sum(axis=1, dtype=np.float64))


@dataclass(frozen=True)
class EigenMax(ThresholdMethod):
    summary = "the same, on the largest eigenvalue of D·Dᵀ"
    squared = True
    lookahead = 2

    @staticmethod
    def magnitude(differences: Array) -> Array:
        """Power iteration on A¹⁶, where A = D·Dᵀ; a decomposition where that is not certain."""
        count = len(differences)
        gram = differences @ np.ascontiguousarray(differences.mT)
        power = gram @ gram
        # Scaled so that the largest eigenvalue of A² lies in [1/size, 1], and A¹⁶ fits float32.
        scale = np.maximum(np.trace(power, axis1=1, axis2=2), 1)
        power /= scale[:, None, None]
        for _ in range(3):
            power = power @ power
        energy = _row_energy(power)
        vector = power[np.arange(count), energy.argmax(axis=1)][:, :, None].astype(np.float64)
        power = power.astype(np.float64)
        for _ in range(5):
            vector = power @ vector
        vector /= np.maximum(np.sqrt(vector.mT @ vector), 1e-300)
        image = gram @ vector
        largest: Array = (vector.mT @ image)[:, 0, 0]
        residual = _row_energy((image - largest[:, None, None] * vector)[:, :, 0])
        # An eigenvalue whose 32nd power is over half of tr A³² can only be the largest.
        certain = (residual <= 1e-9 * largest**2) & (
            (largest**2 / scale) ** 16 > 0.5 * energy.sum(axis=1)
        )
        doubtful = ~certain & gram.any(axis=(1, 2))
        if doubtful.any():
            largest[doubtful] = np.linalg.eigvalsh(gram[doubtful].astype(np.float64))[:, -1]
        return largest
