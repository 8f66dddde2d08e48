"""An estimate that is made of arms' means, beside the challenger's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from augmented_dml._audit.verdict import Duel
from augmented_dml._core.averages import Arms, Estimand
from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices, take
from augmented_dml._core.effects import Effects
from augmented_dml._core.members import PoolMember
from augmented_dml._core.variance import standard_error
from augmented_dml._estimands.analysis import Origin, varying_controls
from augmented_dml._estimands.means import ArmModels
from augmented_dml.report.records import Cell, Estimate, Finding, Measure, Move


@dataclass(frozen=True, kw_only=True)
class Paired:
    """``own`` is the user's effect on the audited split, and ``other`` the challenger's.

    ``learners`` are the outcome's and the treatment's, in a few words. ``has_bounds`` says whether
    the challenger offers a sensitivity analysis.
    """

    origin: Origin
    estimator: str
    outcome: str
    treatment: str
    estimand: str
    learners: tuple[str, str]
    rows: int
    folds: int
    clusters: Sequence[int]
    notes: Sequence[str]
    reported: Estimate
    own: Effects
    other: Effects
    duels: tuple[Duel, Duel]
    checks: tuple[Finding, ...]
    cells: tuple[Cell, ...] = ()
    members: Sequence[PoolMember] = ()
    repetitions: Sequence[float] = ()
    averages: tuple[Measure, ...] = ()
    has_bounds: bool = True

    def move(self, tolerance: float) -> Move:
        """The paired difference, with its error held as in the partially linear audit."""
        other, se = self.other, self.reported.se
        gap = standard_error((other.influence - self.own.influence)[:, 0], other.clusters)
        paired = np.clip(np.hypot(gap, other.allowed[0]), abs(se - other.se[0]), se + other.se[0])
        size = float(other.theta[0] - self.own.theta[0])
        return Move(size, float(paired), size / se, tolerance * se)


class Bout(NamedTuple):
    """The user's held-out predictions and the challenger's, and the rows' clusters.

    ``models`` are the user's, if they can be fitted to another outcome.
    """

    data: Data
    own: Arms
    other: Arms
    clusters: Indices | None
    models: ArmModels | None

    def denoised(self) -> Array:
        """The user's h, fitted to the challenger's plus some noise and then less it, averaged."""
        assert self.models is not None
        left = self.other.residual(self.data)
        noise = np.random.RandomState(0).choice([-1, 1], len(left)) * left
        fits = (self.models.on(self.data.y - left + sign * noise) for sign in (1, -1))
        return np.mean([fit.arms.held_out.h for fit in fits], axis=0)


def duels(bouts: Sequence[Bout], estimand: Estimand, arm: int = 1) -> tuple[Duel, Duel]:
    """One arm's chances, then the outcome where the estimand needs its model, over all bouts."""
    data = _stacked(bouts)
    rows = np.flatnonzero((data.arm == 0) | ((data.arm == arm) & (estimand == "ate")))

    def residual(h: Iterable[Array]) -> Array:
        return (data.y - data.in_own_arm(np.hstack([*h])))[rows]

    def denoised() -> Array | None:
        return residual(map(Bout.denoised, bouts)) if all(b.models for b in bouts) else None

    sides, needed = ([b.own for b in bouts], [b.other for b in bouts]), take(data, rows)
    of_t = (data.arms[arm] - np.concatenate([arms.e[arm] for arms in side]) for side in sides)
    own, other = (residual(arms.h for arms in side) for side in sides)
    return (
        Duel(data, varying_controls(data), "treatment", next(of_t), next(of_t)),
        Duel(needed, varying_controls(needed), "outcome", own, other, denoised),
    )


def _stacked(bouts: Sequence[Bout]) -> Data:
    if len(bouts) == 1 and bouts[0].clusters is bouts[0].data.clusters:
        return bouts[0].data
    parts = ((b.data.y, b.data.t, b.data.x, b.data.w, b.clusters) for b in bouts)
    y, t, x, w, clusters = map(np.concatenate, zip(*parts, strict=True))
    assert bouts[0].data.layout is not None
    controls: list[Control] = bouts[0].data.layout.controls(x)
    return Data(y, t, x, weights=w, clusters=clusters, layout=Layout.of(controls))
