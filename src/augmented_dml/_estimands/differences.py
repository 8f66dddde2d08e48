"""Each cohort's effect in each period (Callaway and Sant'Anna, 2021), and their means.

In a panel it is the effect on the treated of the change since the cohort's base period. In repeated
cross-sections the cohort's rows of that period are compared with three other sets of rows, each
reweighted to resemble them, so the groups' make-up may change (Sant'Anna and Xu, 2023).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.effects import Effects
from augmented_dml._estimands.sides import FEW_CLUSTERS, Side

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Adoption:
    """The rows of a table in which units, or groups, adopt a treatment for good.

    Attributes
    ----------
    unit, period : (n,)
        Codes. Periods are in order.
    first : (units,)
        Each unit's first treated period, or infinity.
    block : (n,)
        Rows of one block share every cluster.
    clusters : (blocks, ways)
    usable : (n,)
        Whether the row has its controls and a weight.
    """

    y: Array
    w: Array
    controls: list[Control]
    unit: Indices
    period: Indices
    periods: int
    first: Array
    block: Indices
    clusters: Indices
    is_panel: bool
    usable: Mask

    @cached_property
    def by_period(self) -> list[Indices]:
        """Each period's rows, in the order of their units."""
        order = np.argsort(self.unit, kind="stable")
        order = order[np.argsort(self.period[order].astype(np.int16), kind="stable")]
        return np.split(order, np.cumsum(np.bincount(self.period, minlength=self.periods))[:-1])

    @cached_property
    def units_by_period(self) -> list[Indices]:
        """Those rows' units."""
        return [self.unit[rows] for rows in self.by_period]

    def data(self, is_treated: Mask, rows: Indices) -> Data:
        """A treatment, with the outcomes, controls, weights and clusters of these rows."""
        controls = [replace(c, values=c.values[rows]) for c in self.controls]
        ways, w = self.clusters[self.block[rows]].T, self.w[rows]
        is_clustered = any(np.bincount(way).max() > 1 for way in ways)
        return Data(
            self.y[rows],
            1.0 * is_treated[:, None],
            np.array([c.values for c in controls]).T if controls else None,
            weights=w / w.mean(),
            clusters=np.column_stack([pd.factorize(v)[0] for v in ways]) if is_clustered else None,
            layout=Layout.of(controls),
        )


class Cell(NamedTuple):
    """A cohort in a period, set against its base period. All three are periods' codes."""

    cohort: int
    period: int
    base: int


class Contrast(NamedTuple):
    """An effect on the treated, its rows' influences and residuals, and what no influence shows."""

    theta: float
    influence: Array
    residual: Array
    variance: float
    bias: float


class Comparison(NamedTuple):
    """Data for an effect on the treated, and their rows' blocks.

    Those that differ only in their outcomes follow each other, and share the very same ``data.t``.
    """

    data: Data
    cell: Cell
    blocks: Indices


Learn = Callable[[Comparison], Contrast]


class _Pair:
    """A cohort and its comparisons, in one set of rows for a panel, and otherwise in two.

    Each of the ``terms`` has a sign, positions among the ``rows``, and their data.
    """

    def __init__(self, a: Adoption, cohort: int, sets: list[Indices]) -> None:
        self.code, self.sets, self.rows = cohort, sets, np.concatenate(sets)
        self.blocks, is_own = a.block[self.rows], a.first[a.unit[self.rows]] == cohort
        places = np.split(np.arange(len(self.rows)), [*map(len, sets[:-1])])
        shared = a.w[self.rows], a.clusters[self.blocks], len(a.clusters)
        self.cohort = Side([own[is_own[own]] for own in places], *shared)
        self.others = Side([own[~is_own[own]] for own in places], *shared)
        self.treated, self._adoption, self._is_own = self.cohort.sets[0], a, is_own

    @cached_property
    def terms(self) -> list[tuple[int, Indices | slice, Data]]:
        a, treated = self._adoption, self.treated
        if a.is_panel:
            return [(1, slice(None), a.data(self._is_own, self.rows))]
        unions = (np.r_[treated, rest] for rest in (self.cohort.sets[1], *self.others.sets))
        return [
            (sign, own, a.data(np.arange(len(own)) < len(treated), self.rows[own]))
            for sign, own in zip((1, 1, -1), unions, strict=True)
        ]

    @cached_property
    def mass(self) -> Any:
        """Each block's weight among the treated."""
        w, blocks = self.cohort.w[self.treated], self.blocks[self.treated]
        return sparse.csc_array((w, (blocks, 0 * blocks)), (self.cohort.count, 1))


@dataclass(frozen=True)
class Weighed:
    """Effects, and each block's weight among the treated rows behind each, (blocks, k).

    The ``totals`` are the sums of those weights.
    """

    effects: Effects
    mass: sparse.csc_array
    totals: Array

    def _state(self) -> dict[str, Any]:
        """The distinct columns of weights are saved as further estimates, with the rest."""
        mass = self.mass.toarray()
        columns = pd.factorize(np.array([own.tobytes() for own in mass.T], dtype=object))[0]
        mass = mass[:, np.unique(columns, return_index=True)[1]]
        both = Effects.stack([self.effects, Effects.of(np.zeros(mass.shape[1]), mass, None)])
        return {"both": both, "columns": columns, "totals": self.totals}

    @classmethod
    def _restored(cls, both: Effects, columns: Indices, totals: Array) -> "Weighed":
        mass = sparse.csc_array(both.influence[:, len(totals) + columns])
        return cls(both.along(np.eye(len(totals), len(both.theta))), mass, totals)

    def shares(self, members: Array, *, equally: bool = False) -> Array:
        """Those of each row's ``members`` in their mean: by the treated's weight, or as given."""
        sizes = members * (1 if equally else self.totals)
        return sizes / sizes.sum(axis=1, keepdims=True)

    def pooled(self, members: Array, *, equally: bool = False) -> "Weighed":
        """Those means. The treated's weights are estimated, which adds to the influences."""
        even = self.shares(members, equally=True)
        mass = sparse.csc_array(self.mass @ sparse.csc_array(even.T))
        mean = self.effects.along(self.shares(members, equally=equally))
        if not equally:
            gaps = members * (self.effects.theta - mean.theta[:, None])
            gaps /= (members @ self.totals)[:, None]
            mean = replace(mean, influence=mean.influence + self.mass @ gaps.T)
        return Weighed(mean, mass, even @ self.totals)


@dataclass
class Cells:
    """Fits every cell that has treated rows and comparisons."""

    adoption: Adoption
    learn: Learn
    never_only: bool
    anticipation: int
    cells: list[Cell] = field(default_factory=list)
    small: set[int] = field(default_factory=set)
    described: int = 0
    incomplete: set[Any] = field(default_factory=set)
    _last: _Pair | None = None

    def fit(self) -> Weighed | None:
        """The effects of ``cells``, which this fills; None if there is none after adoption."""
        found = [own for cell in self._candidates() if (own := self._fit_cell(cell))]
        if not self.described:
            return None
        *dense, masses, roots = zip(*found, strict=True)
        theta, influence, variance, bias, shared = map(np.array, dense)
        borrowed = sparse.hstack(roots, format="csc")
        cohorts = np.array([cell.cohort for cell in self.cells])
        further = (borrowed.T @ borrowed).toarray() * (cohorts == cohorts[:, None])
        effects = Effects(
            theta=theta,
            influence=influence.T,
            clusters=self.adoption.clusters,
            further=further + shared @ shared.T + np.diag(variance),
            allowance=np.outer(bias, bias),
        )
        mass = sparse.hstack(masses, format="csc")
        return Weighed(effects, mass, mass.sum(axis=0))

    def _candidates(self) -> Iterator[Cell]:
        first = self.adoption.first
        for cohort in np.unique(first[first < self.adoption.periods]).astype(int).tolist():
            if (base := cohort - 1 - self.anticipation) >= 0:
                periods = range(self.adoption.periods)
                yield from (Cell(cohort, period, base) for period in periods if period != base)

    def _rows(self, cell: Cell) -> tuple[Indices, Indices]:
        """Those of the cohort and its comparisons, in the period and in the base period."""
        a, last = self.adoption, max(cell.period, cell.base) + self.anticipation
        is_in = (a.first == cell.cohort) | (
            np.isinf(a.first) if self.never_only else a.first > last
        )
        now, then = (a.by_period[period] for period in cell[1:])
        of_now, of_then = (a.units_by_period[period] for period in cell[1:])
        in_now, in_then = is_in[of_now], is_in[of_then]
        needed = [(then, in_then)] if a.is_panel else [(now, in_now), (then, in_then)]
        for rows, inside in () if a.usable.all() else needed:
            lacking = rows[inside & ~a.usable[rows]]
            self.incomplete.update((a.unit[lacking] if a.is_panel else lacking).tolist())
            inside &= a.usable[rows]
        if np.array_equal(of_now, of_then) and np.array_equal(in_now, in_then):
            return now.compress(in_now), then.compress(in_then)
        in_both = np.isin(of_now, of_then[in_then]), np.isin(of_then, of_now[in_now])
        return now[in_now & in_both[0]], then[in_then & in_both[1]]

    def _pair(self, cell: Cell, now: Indices, then: Indices) -> _Pair:
        last, is_panel = self._last, self.adoption.is_panel
        if not (is_panel and last and last.code == cell.cohort and np.array_equal(last.rows, then)):
            last = self._last = _Pair(
                self.adoption, cell.cohort, [then] if is_panel else [now, then]
            )
        return last

    def _fit_cell(self, cell: Cell) -> "_Fitted | None":
        a, (now, then) = self.adoption, self._rows(cell)
        pair = self._pair(cell, now, then)
        cohort, others = pair.cohort, pair.others
        if not (len(pair.treated) and len(others.sets[0])):
            return None
        few, many = (cohort, others) if cohort.size <= others.size else (others, cohort)
        if many.is_lone:
            return None
        (theta, variance, bias), (influence, residual) = np.zeros(3), np.zeros((2, len(pair.rows)))
        for sign, places, data in pair.terms:
            changes = data.on(a.y[now] - data.y) if a.is_panel else data
            own = self.learn(Comparison(changes, cell, pair.blocks[places]))
            theta, bias = theta + sign * own.theta, bias + sign * own.bias
            variance += own.variance
            influence[places] += sign * own.influence
            residual[places] = own.residual
        influence *= cohort.unbiasing
        borrowed = few.borrow(many, influence, residual)
        # Every cohort's cells share the noise of a few comparisons, period by period.
        shared = np.zeros(a.periods)
        if few is others:
            shared[[cell.period, cell.base]] = np.sqrt(borrowed @ borrowed / 2) * np.array([1, -1])
        self.cells.append(cell)
        self.small |= {cell.cohort} if few.size < FEW_CLUSTERS else set()
        self.described += len(pair.treated) if cell.period >= cell.cohort else 0
        by_block = np.bincount(pair.blocks, influence, len(a.clusters))
        has_root = few is cohort and borrowed.any()
        root = sparse.csc_array(borrowed[:, None] if has_root else pair.mass.shape)
        return _Fitted(theta, by_block, variance, bias, shared, pair.mass, root)


class _Fitted(NamedTuple):
    """A cell. ``shared`` and ``borrowed`` are roots of its variance, by period and by cluster."""

    theta: float
    influence: Any
    variance: float
    bias: float
    shared: Array
    mass: Any
    borrowed: Any
