"""The variance that an outcome's rare events do not show.

A variance from the residuals vanishes with an arm's events, so an arm that has none by chance
would seem to be known exactly. The remedy is that of Agresti and Caffo (2000): imaginary events.
"""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Data
from augmented_dml._core.variance import cluster_sums

_IMAGINARY = 2.0
# With so many events behind a variance, none is added.
_ENOUGH = 10.0


@dataclass(frozen=True)
class Rare:
    """An event is any value but the one that most rows have. There may be no such value.

    Attributes
    ----------
    rarity : (k,)
        For each estimate's outcome, from 0 if half the rows have an event, to 1 if none has.
    squares, fourths : (k,)
        The sums of these powers of the weights that k estimates give to the outcomes. The second
        is times an event's mean square, where those of a cluster count as one.
    """

    rarity: Array
    squares: Array
    fourths: Array

    @classmethod
    def none(cls, count: int) -> "Rare":
        """For estimates that need nothing added."""
        return cls(*np.zeros((3, count)))

    @classmethod
    def of(cls, data: Data, pull: Array) -> "Rare":
        """For the estimates ``pull.T @ y``."""
        counts = data.repeats
        events = data.y - _majority(data.y, counts)
        rarity = max(1 - 2 * (counts @ (events != 0)) / counts.sum(), 0) ** 2
        if not (rarity and events.any()) or data.within_variance is not None:
            return cls.none(pull.shape[1])
        squares, fourths = (counts @ (pull / counts[:, None]) ** power for power in (2, 4))
        if data.groups is not None:
            events = cluster_sums((events * counts)[:, None], data.groups)[:, 0]
            counts = np.ones(len(events))
        size = float(counts @ events**2 / max(counts @ (events != 0), 1))
        return cls(np.full(len(squares), rarity), squares, size * fourths)

    def unseen(self, variances: Array, contrasts: Array | None = None) -> Array:
        """What to add to the covariance of the estimates, or of contrasts if they share no row."""
        c = np.eye(len(self.squares)) if contrasts is None else contrasts
        one_event = (c**4 @ self.fourths) / (c**2 @ self.squares).clip(min=1e-300)
        rarity = ((c != 0) * self.rarity).max(axis=1)
        return np.diag(_IMAGINARY * rarity * (one_event - variances / _ENOUGH).clip(min=0))


def _majority(y: Array, counts: Array) -> float:
    """The value that most observations have, if one does."""
    if counts.max() == 1:
        return float(np.partition(y, len(y) // 2)[len(y) // 2])
    values, codes = np.unique(y, return_inverse=True)
    return float(values[np.bincount(codes, counts).argmax()])
