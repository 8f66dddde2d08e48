"""Ridge regression on given features, whose left-out residuals have a formula."""

import numpy as np
from scipy import linalg

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.variance import held_out_residual
from augmented_dml._learning.design import Design

# Features times this have priors so wide that the fit is least squares.
NO_PENALTY = 1e6


class Smoother:
    """The hat matrix H = F·(F′WF + Λ)⁻¹·F′W, with a ``penalty`` on all but the ``free`` columns.

    The first is the constant. Any ``target`` is fitted in the same pass over the rows.
    """

    def __init__(
        self,
        design: Design,
        w: Array,
        free: int = 1,
        penalty: float = 1.0,
        target: Array | None = None,
    ) -> None:
        self.design, self.w = design, w
        gram, moments = design.gram(w, target)
        # The relative part makes collinear features solvable, and changes nothing else.
        ridge = penalty * (np.arange(len(gram)) >= free) + 1e-11 * gram.diagonal() + 1e-30
        ridge[0] = 0
        factor = linalg.cholesky(gram + np.diag(ridge), check_finite=False)
        self._half = linalg.lapack.dtrtri(factor)[0]
        self.fitted = self.solve(moments)

    @property
    def variances(self) -> Array:
        """The diagonal of (F′WF + Λ)⁻¹."""
        return np.einsum("ij,ij->i", self._half, self._half)

    def solve(self, right: Array) -> Array:
        """(F′WF + Λ)⁻¹·right."""
        return self._half @ (self._half.T @ right)

    def coefficients(self, values: Array) -> Array:
        """Those of the fit to each column of ``values``, (n, c)."""
        return self.solve(self.design.transposed(values * self.w[:, None]))

    def __call__(self, values: Array) -> Array:
        """H·values."""
        return self.design @ self.coefficients(values)

    def residual(self, values: Array) -> Array:
        """(I − H)·values."""
        return values - self(values)

    def left_out(self, residual: Array, data: Data) -> Array:
        """The residuals, (n, c), had each row or each cluster been left out of its coefficients."""
        root = np.sqrt(self.w)[:, None]
        held_out = held_out_residual(self.span, data.clusters, data.counts, residual * root)[0]
        return np.divide(held_out, root, out=residual.copy(), where=root > 0)

    def span(self, rows: Indices | slice) -> Array:
        """Those rows of the Q for which √W·H = QQ′·√W."""
        span = linalg.blas.dtrmm(1.0, self._half, self.design[rows], side=1)
        span *= np.sqrt(self.w[rows])[:, None]
        return span
