"""Rank-revealing linear algebra for columns that are often collinear."""

import warnings

import numpy as np
from scipy import linalg

from augmented_dml._core.data import Array, Indices
from augmented_dml.errors import AugmentedDMLWarning, InputError

# Well above rounding: two learners that agree in theory differ by about 1e-13 in practice.
RANK_TOLERANCE = 1e-8
# A column is constant when centring leaves this fraction of it.
CONSTANT_TOLERANCE = 1e-13


def orthonormal_span(columns: Array, root_weights: Array, *, constant: bool) -> tuple[Array, Array]:
    """An orthonormal basis Q of √w·C, and the matrix R with Q = √w·C·R.

    With ``constant``, C is a column of ones followed by ``columns``. Those are centred and
    scaled first, so the rank found depends on neither their units nor their zeros.
    """
    mass = root_weights @ root_weights
    means = root_weights**2 @ columns / mass if constant else np.zeros(columns.shape[1])
    scaled = (columns - means) * root_weights[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
    varies = norms > CONSTANT_TOLERANCE * np.sqrt(mass) * np.abs(means)
    scales = np.divide(1.0, norms, out=np.zeros_like(norms), where=varies)
    scaled *= scales
    left, singular, right = linalg.svd(
        scaled, full_matrices=False, overwrite_a=True, check_finite=False, lapack_driver="gesvd"
    )
    kept = singular > RANK_TOLERANCE
    span, to_span = left[:, kept], scales[:, None] * right[kept].T / singular[kept]
    if not constant:
        return span, to_span
    first_row = np.concatenate([[1 / np.sqrt(mass)], -means @ to_span])
    other_rows = np.column_stack([np.zeros(len(to_span)), to_span])
    return np.column_stack([root_weights / np.sqrt(mass), span]), np.vstack([first_row, other_rows])


def independent_columns(basis: Array, *, warn: bool = True) -> tuple[Indices, Array]:
    """Drop the redundant columns of φ.

    Returns the kept columns' positions, and the matrix that turns their coefficients into the
    minimum-norm coefficients of all columns, which is how both hosts report a collinear basis.
    """
    if not np.isfinite(basis).all() or not basis.any():
        raise InputError("The effect's features must be finite and not all zero. Correct them.")
    norms = np.linalg.norm(basis, axis=0)
    triangle, order = linalg.qr(basis / np.where(norms > 0, norms, 1), mode="r", pivoting=True)
    rank = int((np.abs(np.diag(triangle)) > RANK_TOLERANCE).sum())
    if rank == basis.shape[1]:
        return np.arange(rank), np.eye(rank)
    if warn:
        warnings.warn(
            "The effect's features are collinear. Predicted effects are unaffected, but single "
            "coefficients are not identified; drop the redundant features to interpret them.",
            AugmentedDMLWarning,
            stacklevel=2,
        )
    kept = np.sort(order[:rank])
    return kept, np.linalg.pinv(np.linalg.lstsq(basis[:, kept], basis, rcond=None)[0])


def correlation_root(cov: Array) -> tuple[Array, Array]:
    """The symmetric root of the correlations, which rounding barely moves; and the deviations."""
    scale = np.sqrt(np.diag(cov).clip(min=0))
    values, vectors = np.linalg.eigh(np.nan_to_num(cov / np.outer(*[scale.clip(min=1e-150)] * 2)))
    return (vectors * np.sqrt(values.clip(min=0))) @ vectors.T, scale
