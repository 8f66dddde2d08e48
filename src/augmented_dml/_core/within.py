"""The within transformation W: what is left of a column after its fixed effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from augmented_dml.errors import InputError

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

# Relative to a column's spread: the solver's error, and what counts as nothing left.
_TOLERANCE = 1e-11
_NOTHING_LEFT = 1e-9
_ROUNDING = 1e-13
# Past this sum of negative weights, the coefficient is no average of effects in any useful sense.
TOLERATED = 0.05


@dataclass(frozen=True)
class FixedEffects:
    """Columns that are taken out of every regression by weighted least squares.

    Attributes
    ----------
    groups : (n,)
        The codes of the factor with the most levels. It is removed exactly, by its means.
    others : sparse (n, k)
        The other factors' indicators and any slopes, solved for by conjugate gradients.
    leverage : float
        The share of the residuals' variance that is lost to effects which span clusters.
    singletons : (n,) of bool
        The rows that their effects fit exactly, and that therefore say nothing.
    notes : sequence of str
        What was absorbed unasked, or left out.
    negative_weights : float
        What the treated rows' negative weights add up to, as a positive number.
    """

    names: Sequence[str]
    groups: Indices
    others: Any
    weights: Array
    leverage: float
    singletons: NDArray[np.bool_]
    notes: Sequence[str] = ()
    negative_weights: float = 0.0

    def __getitem__(self, rows: Indices | slice) -> "FixedEffects":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        parts = ("groups", "others", "weights", "singletons")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def within(self, values: Array) -> Array:
        """W·values, for (n,) or (n, c). A column that the effects determine becomes exactly 0."""
        columns = np.asarray(values, dtype=float).reshape(len(values), -1)
        # Sparse products copy any other order.
        centred = np.subtract(columns, columns[0], order="C")
        spread, size = _norms(centred), np.sqrt(len(columns)) * np.abs(columns[0])
        means = self._means @ centred
        if self.others.shape[1]:
            coefficients = self._coefficients(centred, means, spread)
            centred -= self.others @ coefficients
            means -= self._other_means @ coefficients
        centred -= means.take(self.groups, axis=0)
        centred[:, _norms(centred) <= _NOTHING_LEFT * spread + _ROUNDING * size] = 0
        return centred.reshape(np.shape(values))

    def within_again(self, values: Array) -> Array:
        """The same for what each fold asks in turn, its target and often its features."""
        recent: list[tuple[Array, Array]] = vars(self).setdefault("_recent", [])
        found = next((pair for pair in recent if np.array_equal(pair[0], values)), None)
        found = found or (values, self.within(values))
        recent[:] = [*(pair for pair in recent if pair is not found), found][-2:]
        return found[1]

    @property
    def warnings(self) -> list[str]:
        """The notes that a user must not miss."""
        return [*self.notes[-1:]] if self.negative_weights > TOLERATED else []

    @property
    def has_own_effect(self) -> NDArray[np.bool_]:
        """Which rows have an effect other than that of the largest group."""
        largest = np.bincount(self.groups).argmax()
        return (self.groups != largest) | (np.diff(self.others.indptr) > 0)

    @cached_property
    def _means(self) -> Any:
        """The sparse matrix that takes each group's weighted mean."""
        mass, n = self._mass, len(self.groups)
        shares = self.weights / np.where(mass > 0, mass, 1)[self.groups]
        return sparse.csc_array((shares, self.groups, np.arange(n + 1)), shape=(len(mass), n))

    @cached_property
    def _other_means(self) -> Any:
        return self._means @ self.others.tocsc()

    @cached_property
    def _mass(self) -> Array:
        return np.bincount(self.groups, self.weights).astype(float)

    @cached_property
    def _weighted(self) -> Any:
        """The transpose of ``others``, times the weights."""
        return sparse.csr_array(self.others.multiply(self.weights[:, None])).T

    @cached_property
    def _system(self) -> tuple[Any, Array]:
        """The normal equations of the demeaned ``others``, scaled to a unit diagonal."""
        means, mass, gram = self._other_means, self._mass, self._weighted @ self.others
        own = gram.diagonal() - means.power(2).T @ mass
        varies = own > 1e-12 * gram.diagonal()
        scale = np.divide(1.0, np.sqrt(np.abs(own)), out=np.zeros(len(own)), where=varies)

        back = means.T

        def times(b: Array) -> Array:
            return scale * (gram @ (scale * b) - back @ (mass * (means @ (scale * b))))

        return LinearOperator(gram.shape, times, dtype=float), scale

    def _coefficients(self, columns: Array, means: Array, spread: Array) -> Array:
        operator, scale = self._system
        between = self._other_means.T @ (means * self._mass[:, None])
        sums = scale[:, None] * (self._weighted @ columns - between)
        for j in np.flatnonzero(spread):
            column = sums[:, j]
            limit = 1000 + 10 * len(column)
            atol = _TOLERANCE * spread[j]
            sums[:, j], failed = cg(operator, column.copy(), rtol=0, atol=atol, maxiter=limit)
            if failed:
                raise InputError(
                    f"The fixed effects of {', '.join(self.names)} did not converge in {limit:,} "
                    "steps, because they are nearly collinear. Leave one out, or centre any trends."
                )
        return scale[:, None] * sums

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def _norms(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))
