"""A score's columns, with its controls and any fixed effects taken out."""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.identification import check_rows
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.scores import Score


@dataclass(frozen=True)
class Residualised:
    """Y less its offset, the k regressors and the instruments, side by side in ``columns``.

    Attributes
    ----------
    span : (n, c)
        An orthonormal basis of √w times the controls.
    on_controls : (c, k + 1)
        The coefficients of the outcome and the regressors on the controls.
    """

    columns: Array
    k: int
    span: Array
    on_controls: Array

    @classmethod
    def of(cls, score: Score, data: Data, predictions: Predictions) -> "Residualised":
        """From out-of-fold predictions."""
        regressors, instruments, controls, constant = score.regression(data, predictions)
        k, extra = regressors.shape[1], [] if instruments is None else [instruments]
        columns = np.column_stack([data.y - predictions.offset, regressors, *extra])
        if (missed := predictions.missed) is not None:
            columns[:, 0] -= missed.values
            if missed.of_regressors is not None:
                columns[:, 1 : k + 1] -= missed.of_regressors
        levels = data.mean(columns[:, : k + 1])
        columns = data.within(columns)
        span: Array = np.empty((len(columns), 0))
        coef = columns[:0]
        if controls is not None:
            span, coef, columns = _partial_out(
                data, columns, data.within(controls), constant=constant
            )
            if constant:
                coef[0, : k + 1] = levels - data.mean(controls) @ coef[1:, : k + 1]
        check_rows(_observations(data), span.shape[1] + max(k, columns.shape[1] - k - 1) + 2)
        return cls(columns, k, span, coef[:, : k + 1])

    @property
    def outcome(self) -> Array:
        """Y less its offset, (n,)."""
        return self.columns[:, 0]

    @property
    def regressors(self) -> Array:
        """Those whose coefficients are the effect, (n, k)."""
        return self.columns[:, 1 : self.k + 1]

    @property
    def has_instruments(self) -> bool:
        """False if the regressors are their own."""
        return self.columns.shape[1] > self.k + 1

    @property
    def excluded(self) -> Array:
        """The instruments."""
        return self.columns[:, self.k + 1 :] if self.has_instruments else self.regressors


def _partial_out(
    data: Data, columns: Array, controls: Array, *, constant: bool
) -> tuple[Array, Array, Array]:
    """The span of √w times the controls, the columns' coefficients on them, and what is left."""
    root = np.sqrt(data.w)[:, None]
    span, to_span = orthonormal_span(controls, root[:, 0], constant=constant)
    # Centring first keeps the digits that a treatment far from zero would cost.
    means = constant * data.mean(columns)
    columns = columns - means
    loadings = span.T @ (columns * root)
    coef = to_span @ loadings
    if root.all():
        columns -= span @ loadings / root
    else:
        columns -= controls @ coef[int(constant) :] + constant * coef[0]
    return span, coef, columns


def _observations(data: Data) -> int:
    """How many observations have weight; a row may stand for several."""
    return int(np.sum((data.w > 0) * (1 if data.counts is None else data.counts)))
