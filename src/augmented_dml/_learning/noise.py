"""What a search must not learn: fixed effects, given columns, and the noise that clusters share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from augmented_dml._core.data import Array, Indices
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.within import FixedEffects


@dataclass(frozen=True)
class Noise:
    """Turns a regression into one whose rows have equal weights and independent noise.

    A search that ignored clusters would memorise them. So columns lose a share of their clusters'
    means, as in random effects.

    Attributes
    ----------
    w : (n,)
        Positive weights.
    clusters : (n, ways), optional
        The noise has the ``correlation`` inside those of the first way.
    given : (n, c), optional
        Columns that are in the regression without a penalty, as a constant is.
    """

    w: Array
    clusters: Indices | None = None
    absorbed: FixedEffects | None = None
    given: Array | None = None
    correlation: float = field(default=0.0, kw_only=True)

    def __getitem__(self, rows: Indices) -> "Noise":
        parts = {name: getattr(self, name) for name in ("clusters", "absorbed", "given")}
        taken = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, w=self.w[rows], **taken)

    def weighted(self, w: Array) -> "Noise":
        """With other weights."""
        return replace(self, w=w, absorbed=self.absorbed and replace(self.absorbed, weights=w))

    def __call__(self, columns: Array) -> Array:
        """The columns, (n, c), whitened and less their fit on a constant and the given ones."""
        white = self._white(columns)
        white -= ((white.T @ self._free) @ self._free.T).T
        return white

    @cached_property
    def groups(self) -> Indices | None:
        """The first way's clusters, numbered from 0."""
        if self.clusters is None:
            return None
        return np.unique(self.clusters[:, 0], return_inverse=True)[1]

    @cached_property
    def root(self) -> Array:
        """√w."""
        return np.sqrt(self.w)

    @cached_property
    def freedom(self) -> float:
        """How many dimensions a transformed column has left."""
        n, effects = len(self.w) - self._free.shape[1], self.absorbed
        if effects is None:
            return n
        return (n - len(np.unique(effects.groups))) * (1 - effects.leverage)

    def means(self, columns: Array) -> Array:
        """Each cluster's mean of the columns."""
        return self._means @ columns

    def like(self, residual: Array) -> "Noise":
        """With the correlation that a residual has, in the way in which it has most."""
        if self.clusters is None:
            return self
        ways = [replace(self, clusters=way[:, None]) for way in self.clusters.T]
        found = [replace(way, correlation=way._correlation(residual)) for way in ways]
        return max(found, key=lambda noise: noise.correlation)

    def _correlation(self, residual: Array) -> float:
        """One less the variance within clusters over the whole."""
        means = self.means(residual)
        if len(means) in (1, len(residual)) or not residual.var():
            return 0.0
        within = np.sum((residual - means[self.groups]) ** 2) / (len(residual) - len(means))
        return float(np.clip(1 - within / residual.var(ddof=1), 0, 1))

    def _white(self, columns: Array) -> Array:
        if self.absorbed is not None:
            columns = self.absorbed.within(columns)
        if self.correlation:
            assert self.groups is not None
            own, sizes = 1 - self.correlation, np.bincount(self.groups)
            lost = 1 - np.sqrt(own / (own + sizes * self.correlation))
            columns = columns - (self.means(columns) * lost[:, None])[self.groups]
        return columns * self.root[:, None]

    @cached_property
    def _means(self) -> Any:
        assert self.groups is not None
        shares = 1 / np.bincount(self.groups)[self.groups]
        return sparse.csr_array((shares, (self.groups, np.arange(len(shares)))))

    @cached_property
    def _free(self) -> Array:
        ones = np.ones((len(self.w), 1))
        free = ones if self.given is None else np.hstack([ones, self.given - self.given.mean(0)])
        return orthonormal_span(self._white(free), ones[:, 0], constant=False)[0]
