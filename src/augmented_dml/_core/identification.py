"""Refusals for data that cannot identify an effect."""

import numpy as np

from augmented_dml._core.data import Array, Data, take
from augmented_dml._core.linalg import CONSTANT_TOLERANCE, orthonormal_span
from augmented_dml.errors import InputError

# The smallest sample that DoubleML's own tests fit.
MIN_ROWS = 9
# The share of the treatment's variance below which what is left is a learner's rounding.
MIN_VARIATION = 1e-8
# Rows on which a linear dependence is looked for, before it is confirmed on all.
SCREENING_ROWS = 1000


def determined_error(how: str) -> InputError:
    """The error for a treatment with no variation of its own."""
    return InputError(
        f"The controls determine the treatment: {how}, so no variation is left to identify "
        "the effect. Remove the controls that encode the treatment, and any repeated treatment."
    )


def is_binary(values: Array) -> bool:
    """Whether every value is 0 or 1."""
    return bool(((values == 0) | (values == 1)).all())


def check_rows(n: int, needed: int = MIN_ROWS) -> None:
    """Refuse a sample that is too small."""
    if n < needed:
        raise InputError(f"Too few rows: got {n}, and this fit needs at least {needed}.")


def check_data(data: Data) -> None:
    """Refuse too few rows, and a treatment that is constant or linear in the controls."""
    if data.weights is not None and not data.weights.all():
        data = take(data, np.flatnonzero(data.weights))
    t, x = data.t, data.matrix
    check_rows(len(t))
    for name, values in (("outcome", data.y), ("treatment", t)):
        if not np.isfinite(values).all():
            raise InputError(f"The {name} has missing or infinite values. Remove those rows.")
    if not t.size or (np.ptp(t, axis=0) <= CONSTANT_TOLERANCE * np.abs(t).max(axis=0)).any():
        raise InputError(
            "The treatment is constant, so it has no effect to estimate. "
            "Check the treatment column and any filter applied to the rows."
        )
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "biuf":
        return
    # With nearly as many controls as rows, any treatment is linear in them.
    if 2 * x.shape[1] + MIN_ROWS <= len(t) and x.shape[1] <= SCREENING_ROWS // 2:
        step = max(1, len(t) // SCREENING_ROWS)
        if _is_linear(t[::step], x[::step]) and _is_linear(t, x):
            raise determined_error("it is a linear function of them")


def check_treatment_model(t: Array, m_hat: Array) -> None:
    """Refuse a treatment, (n, q), that its out-of-fold predictions reproduce."""
    for column, prediction in zip(t.T, m_hat.T, strict=True):
        if np.var(column - prediction) <= MIN_VARIATION * np.var(column):
            raise determined_error("the treatment model predicts it exactly")
        if is_binary(column):
            treated, others = prediction[column == 1], prediction[column == 0]
            if min(len(treated), len(others)) >= MIN_ROWS and treated.min() > others.max():
                raise determined_error("the treatment model separates treated from untreated rows")


def _is_linear(t: Array, x: Array) -> bool:
    complete = np.asarray(x[:, np.isfinite(x).all(axis=0)], dtype=float)
    span, _ = orthonormal_span(complete, np.ones(len(t)), constant=True)
    centred = t - t.mean(axis=0)
    left = centred - span @ (span.T @ centred)
    return bool((left.var(axis=0) <= MIN_VARIATION * centred.var(axis=0)).any())
