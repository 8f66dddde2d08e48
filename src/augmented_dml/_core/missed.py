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
    """

    values: Array
    doubts: Array
    of_regressors: Array | None = None

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Missed":
        of_regressors = None if self.of_regressors is None else self.of_regressors[rows]
        return Missed(self.values[rows], self.doubts[rows], of_regressors)

    def at(self, theta: Array) -> Array:
        """What is taken out of the residual at this θ."""
        if self.of_regressors is None:
            return self.values
        return self.values - self.of_regressors @ theta

    def allowance(self, weights: Array) -> Array:
        """The covariance of the bias left in the sums ``weights.T @ residual``, (k, k)."""
        moves = weights.T @ self.doubts
        return moves @ moves.T


def correction_note(moves: Array, se: Array) -> list[str]:
    """A note if the correction moved some estimate by more than its standard error."""
    largest = np.max(np.abs(moves) / se.clip(min=1e-300))
    if not largest > 1:
        return []
    return [
        "Rows with like controls had like residuals, so both models missed some of the "
        f"confounding. Taking that out moved {'the' if len(se) == 1 else 'an'} estimate by "
        f"{largest:.1f} standard errors. The error allows for what may be left."
    ]
