"""Compares the residuals of neighbouring rows, to measure what both models missed.

An estimate's bias is the covariance of the parts of the treatment and of the outcome that the
models missed. Those are functions of the controls, so neighbours share them, while a row's noise
is its own. The sweep S removes what the sought partitions show, and M damps the rest. Let
A = S′(M′M − γI)S, where γ is the share of a rough surface that survives M. Then z′Ae holds the
rows' own noise and, on average, nothing of a rough surface. Its gap from z′e measures the bias.
Geostatistics calls that extrapolating to the nugget.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from augmented_dml._core.data import Array, Data
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.missed import Missed
from augmented_dml._core.variance import cluster_sums, covariance, one_by_one
from augmented_dml._learning.neighbours import posterior
from augmented_dml._learning.neighbours.cells import Ranked, ranked
from augmented_dml._learning.neighbours.choice import (
    blind_partitions,
    by_relevance,
    sought_partitions,
)
from augmented_dml._learning.neighbours.posterior import Reading, Roughness
from augmented_dml._learning.neighbours.repeats import with_copies_joined
from augmented_dml._learning.neighbours.sweep import Sweep
from augmented_dml._learning.standard import Standard

# So many random surfaces measure γ, and so many shuffled copies each residual's noise.
SURFACES = 6
COPIES = 12
# A real surface is finer or coarser than the random ones, so the correction is off by this share.
EXTRAPOLATION = 0.12
_WIDER = 2

MOVED = (
    "Rows with like controls had like residuals, so both models missed some confounding. Taking "
    "that out moved the estimate by over a standard error. If such rows share their noise, as a "
    "school's pupils do, name that cluster."
)
WIDENED = (
    "The error is over twice what it would be if the models were known to miss nothing, which rows "
    "with like controls are too few, or too alike in their treatment, to show. Leave out any "
    "control that only identifies a group whose rows share their treatment, and name it as the "
    "cluster."
)


@dataclass(frozen=True)
class Residual:
    """What a model leaves, (n, c).

    A model that was fitted to these rows makes neighbours' noise negatively correlated, which
    hides roughness. ``refit`` gives what it and any fixed effects would leave of other columns.
    Values that were reweighted have ``inflation`` times the variance of the plain residuals.
    """

    values: Array
    refit: Callable[[Array], Array] | None = None
    inflation: float = 1.0


@dataclass(frozen=True)
class Comparison:
    """One estimate's residuals, among their neighbours.

    Attributes
    ----------
    treatment : Residual
        The estimate's weights on the outcome's residual, without the rows' own weights. They have
        a mean of zero at any value of the controls if the treatment model is right.
    outcome : Residual
        One column.
    source, m_hat : (n, j)
        What the treatment model predicts, and its predictions for rows that it has not seen.
    only_sought : bool
        Whether A is S′S alone. That is far less noisy, and blind to faint roughness.
    """

    data: Data
    treatment: Residual
    outcome: Residual
    source: Array
    m_hat: Array
    seed: int
    only_sought: bool = False

    def missed(self, regressors: Array | None = None, theta: Array | None = None) -> Missed | None:
        """The correction, or None if no row has neighbours that tell anything.

        Under instruments, the outcome's residual is that at ``theta``, and each unit of θ takes
        the ``regressors`` from it.
        """
        if not self.is_possible:
            return None
        explained = self._explained + 1 / self.data.repeats.sum()
        multiple, variance = self.reading.believed(
            self.roughness[0].posterior(
                posterior.USUAL_OF_TREATMENT * explained, posterior.SHAPE_OF_TREATMENT
            ),
            self.roughness[1].posterior(posterior.USUAL_OF_OUTCOME / self.outcome.inflation),
        )
        values = multiple * self._size * self._shared
        doubts = np.column_stack([np.sqrt(variance) * self._size * self._z, EXTRAPOLATION * values])
        missed = Missed(values, doubts, notes=self._notes(multiple, variance))
        if regressors is None or theta is None:
            return missed
        of_regressors = multiple * self._shared_part(regressors)
        return replace(missed, values=values + of_regressors @ theta, of_regressors=of_regressors)

    def _notes(self, multiple: float, variance: float) -> tuple[str, ...]:
        """If the correction moves the estimate, or widens its interval, by much."""
        plain = self._variance(self._e[:, 0])
        if np.mean((multiple * self.reading.values) ** 2) > plain:
            return (MOVED,)
        corrected = self._variance(self._e[:, 0] - multiple * self._shared) + variance
        return (WIDENED,) if corrected > _WIDER**2 * plain else ()

    @property
    def is_possible(self) -> bool:
        """Whether the controls vary, and both models leave something."""
        return bool(self._size and self._z.size and self._controls)

    @cached_property
    def reading(self) -> Reading:
        """The bias as measured, in units in which both residuals have a length of 1."""
        values = (self.data.w * self._shared) @ self._z
        return Reading(values, self._response, self._variance(self._shared))

    def _variance(self, residual: Array) -> float:
        """That of z′·residual, as a mean over the columns of z."""
        sampling = self._sampling
        terms = one_by_one(sampling, self._z * (sampling.w * residual)[:, None])
        return float(covariance(terms, sampling.clusters).diagonal().mean())

    @property
    def raw_correction(self) -> Array:
        """What the outcome's residual would lose if the reading were believed in full."""
        return self._size * self._shared / self._response

    @cached_property
    def roughness(self) -> tuple[Roughness, Roughness]:
        """That of the treatment's residual, and of the outcome's."""
        return self._roughness(self._z, self.treatment), self._roughness(self._e, self.outcome)

    def _roughness(self, columns: Array, residual: Residual) -> Roughness:
        seen = self._response if columns is self._z else float(self._form(columns)[0])
        return Roughness(seen, self._shuffled(columns, residual), self._of_noise(columns))

    def _of_noise(self, columns: Array) -> float:
        """u′(diag A)u, as a mean over the columns."""
        return float(np.mean((self.data.w * self._diagonal) @ columns**2))

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    def _norms(self, columns: Array) -> Array:
        """Their squared lengths, under the weights."""
        return np.einsum("i,ij,ij->j", self.data.w, columns, columns)

    @cached_property
    def _size(self) -> float:
        return float(np.sqrt(self._norms(self.outcome.values)[0]))

    @cached_property
    def _e(self) -> Array:
        return self.outcome.values / self._size

    @cached_property
    def _z(self) -> Array:
        """An orthonormal basis of the treatment's residuals."""
        values = self.treatment.values
        return values @ orthonormal_span(values, np.sqrt(self.data.w), constant=False)[1]

    @property
    def _explained(self) -> float:
        """The treatment model's R², on rows that it has not seen."""
        data = self.data
        whole = self._norms(data.within(self.source - data.mean(self.source)))
        left = self._norms(data.within(self.source - self.m_hat))
        return float(np.mean((1 - left / whole.clip(min=1e-300)).clip(min=0)))

    @cached_property
    def _controls(self) -> list[Ranked]:
        data = self.data
        if data.x is None:
            return []
        if sparse.issparse(data.x):
            return ranked(Standard.of(data.x, data.y)(data.x), ())
        return ranked(data.x, () if data.layout is None else data.layout.levels)

    @cached_property
    def _sampling(self) -> Data:
        """The data, for which of their rows share noise."""
        return with_copies_joined(self.data, self._controls)

    @cached_property
    def sweeps(self) -> tuple[Sweep, Sweep]:
        """S and M."""
        data = self.data
        # The effect's size must not choose the cells.
        outcome = data.within(data.y)
        effects = orthonormal_span(data.within(data.phi_t), np.ones(len(outcome)), constant=True)[0]
        outcome = outcome - effects @ (outcome @ effects)
        targets = np.column_stack([data.within(self.source), outcome, self._e])
        residuals = np.hstack([self._z, self._e])
        trees, shares = by_relevance(self._controls, targets, self._rng(0))
        sought = sought_partitions(trees, residuals, self._sampling.groups, data.within)
        blind = [] if self.only_sought else blind_partitions(trees, shares)
        # γ allows for what fixed effects hide from M, so only S pays for taking them out again.
        return Sweep(sought, data.w, data.absorbed), Sweep(blind, data.w)

    @property
    def surfaces(self) -> Array:
        """Random rough surfaces, before any fixed effects are taken out of them."""
        return self.sweeps[1].rough_surfaces(SURFACES, self._rng(1))

    @cached_property
    def _survival(self) -> float:
        """γ."""
        if self.only_sought:
            return 0.0
        sought, blind = self.sweeps
        surfaces = self.surfaces
        surfaces = sought(surfaces - self.data.mean(surfaces))
        whole = self._norms(surfaces).sum()
        return float(self._norms(blind(surfaces)).sum() / whole) if whole else 0.0

    def _form(self, columns: Array) -> Array:
        """u′Au for each column."""
        sought, blind = self.sweeps
        left = sought(columns)
        return self._norms(blind(left)) - self._survival * self._norms(left)

    @cached_property
    def _response(self) -> float:
        """κ = z′Az, by which A multiplies a residual's own noise."""
        return float(self._form(self._z).mean())

    def _times(self, columns: Array) -> Array:
        """A·columns."""
        sought, blind = self.sweeps
        left = sought(columns)
        return sought.transposed(blind.transposed(blind(left)) - self._survival * left)

    @cached_property
    def _diagonal(self) -> Array:
        """A's, by Hutchinson's (1989) estimate."""
        signs = self.signs[0]
        of_rows = np.mean(signs * self._times(signs), axis=1)
        # Of a row that stands for several, all but one are neighbours.
        untouched = 1 - self._survival
        return untouched + (of_rows - untouched) / self._sampling.repeats.clip(min=1)

    def _shared_part(self, columns: Array) -> Array:
        """(diag A − A)·columns, with the diagonal moved so that z itself gives zero.

        A row's own value has no part in it. The diagonal's mean alone would not do: where effects
        differ with a row's weight or its place, its own two residuals would pass for a bias.
        """
        diagonal = self._diagonal + self._response - self._of_noise(self._z)
        return diagonal[:, None] * columns - self._times(columns)

    @cached_property
    def _shared(self) -> Array:
        return self._shared_part(self._e)[:, 0]

    @cached_property
    def signs(self) -> NDArray[np.int8]:
        """For each copy, a random sign for each row and for each row's cluster, (2, n, copies)."""
        rng, groups = self._rng(2), self._sampling.groups
        shape = len(self.data.y), COPIES
        of_rows, of_clusters = 2 * rng.integers(2, size=(2, *shape), dtype=np.int8) - 1
        return np.array([of_rows, of_clusters if groups is None else of_clusters[groups]])

    def _shuffled(self, columns: Array, residual: Residual) -> Array:
        """u′Au / u′u for copies of the columns with random signs, as in the wild bootstrap."""
        data = self.data
        copies = self._with_signs(columns[:, np.arange(COPIES) % columns.shape[1]])
        # A row that stands for several keeps only their mean, and the rest is beyond the sweep.
        whole = self._norms(copies)
        copies = one_by_one(self._sampling, copies)
        hidden = whole - self._norms(copies)
        copies = data.within(copies) if residual.refit is None else residual.refit(copies)
        form = self._form(copies) + (1 - self._survival) * hidden
        return form / (self._norms(copies) + hidden).clip(min=1e-300)

    def _with_signs(self, columns: Array) -> Array:
        """A cluster's mean is noise that its rows do share, so it has one sign for them all."""
        of_rows, of_clusters = self.signs
        groups = self._sampling.groups
        if groups is None:
            return columns * of_rows
        sizes = np.bincount(groups)[groups, None]
        means = cluster_sums(columns, groups)[groups] / sizes
        own = (columns - means) * of_rows * np.sqrt(sizes / (sizes - 1).clip(min=1))
        own -= cluster_sums(own, groups)[groups] / sizes
        return means * of_clusters + own
