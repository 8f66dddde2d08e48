"""The part of the outcome's surface that its model missed, as neighbouring rows show it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Missed:
    """What an estimate takes out of its residuals, and how far that is in doubt.

    Attributes
    ----------
    values : (n,)
        They remove a bias from a sum of weighted residuals. They are too noisy to predict with.
    doubts : (n, d)
        Each column is an error that ``values`` may have, of one standard deviation.
    of_regressors : (n, k), optional
        The same for the treatments' residuals, under instruments. ``values`` is then Y's at θ = 0.
    notes : tuple of str
        What a reader should know, if the correction is large.
    """

    values: Array
    doubts: Array
    of_regressors: Array | None = None
    notes: tuple[str, ...] = ()

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Missed":
        of_regressors = None if self.of_regressors is None else self.of_regressors[rows]
        return Missed(self.values[rows], self.doubts[rows], of_regressors, self.notes)

    def at(self, theta: Array) -> Array:
        """What is taken out of the residual at this θ."""
        if self.of_regressors is None:
            return self.values
        return self.values - self.of_regressors @ theta

    def allowance(self, weights: Array) -> Array:
        """The covariance of the bias left in the sums ``weights.T @ residual``, (k, k)."""
        moves = weights.T @ self.doubts
        return moves @ moves.T


def notes_on(missed: Missed | None) -> list[str]:
    """Those of a correction, if one was made."""
    return [] if missed is None else [*missed.notes]
