"""Convex combinations of learners' out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from augmented_dml._core.data import Array
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.learners import OutOfFold, Source, distinct


@dataclass(frozen=True)
class Stack:
    """Members, their fits to one target, and the share of each in the prediction."""

    fitter: CrossFitter
    target: Array
    members: Sequence[Source]
    fits: Sequence[OutOfFold]
    shares: Array

    @classmethod
    def of(cls, fitter: CrossFitter, members: Sequence[Source], target: Array, w: Array) -> "Stack":
        """With the shares that minimise the squared error under the weights w."""
        fits = fitter.predict(*((member, target) for member in members))
        errors = np.hstack([fit.values for fit in fits]) - target[:, None]
        return cls(fitter, target, members, fits, convex_shares(errors * np.sqrt(w)[:, None]))

    @property
    def predictions(self) -> Array:
        """Each member's, (n, members)."""
        return np.hstack([fit.values for fit in self.fits])

    @property
    def values(self) -> Array:
        """The stack's prediction, (n,)."""
        return self.predictions @ self.shares

    @property
    def leader(self) -> Source:
        """The member with the largest share."""
        return self.members[int(self.shares.argmax())]

    def standing(self, member: Source) -> tuple[float, float]:
        """The member's root mean squared error and its share; NaN and 0 for a stranger."""
        for other, fit, share in zip(self.members, self.fits, self.shares, strict=True):
            if len(distinct([member, other])) == 1:
                return float(np.sqrt(self.fitter.loss(self.target, fit.values))), float(share)
        return np.nan, 0.0


def convex_shares(errors: Array) -> Array:
    """The a ≥ 0 with Σa = 1 that minimises |errors·a|².

    Its direction also minimises |errors·a|² + (Σa − 1)² over all a ≥ 0, which NNLS solves.
    """
    triangle = np.linalg.qr(errors)[1]
    scale = np.linalg.norm(triangle, axis=0).min() or np.abs(triangle).max() or 1.0
    table = np.vstack([triangle / scale, np.ones(errors.shape[1])])
    shares = nnls(table, np.eye(len(table))[-1], maxiter=100 * errors.shape[1])[0]
    return shares / shares.sum()
