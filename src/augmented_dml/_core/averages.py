"""Each arm's mean outcome over one population, and the arms' differences.

With hₖ the mean outcome in arm k given the controls, and eₖ the chance of that arm,

    μ̂ₖ = mean of hₖ + mean of arm k's Y − hₖ.

The first mean is over the rows that the estimand describes, and the second is weighted to resemble
those rows. Right weights cancel any error in h; a right h leaves only noise to weight.
"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from augmented_dml._core.blocks import calibration, within_blocks
from augmented_dml._core.data import Array, Data
from augmented_dml._core.effects import Effects, Scored
from augmented_dml._core.missed import Missed
from augmented_dml._core.rare import Rare
from augmented_dml._core.variance import FULL_LEVERAGE, held_share, one_by_one

Estimand = Literal["weighted", "att", "ate"]
Scope = Literal["population", "sample"]

NAMES: dict[Estimand, str] = {
    "weighted": "weighted average",
    "att": "average on the treated",
    "ate": "average on everyone",
}
# What the partially linear coefficient is under instruments.
LOCAL = "local average"
COMPLIERS = "average on the compliers"


@dataclass(frozen=True)
class Arms:
    """Each arm's chance and outcome, both (arms, n). The first arm is the baseline.

    If h was fitted to the rows themselves, ``left_out`` is the h that leaves each cluster out.
    What neighbours' residuals show that every arm's h lacks is ``missed``.
    """

    e: Array
    h: Array
    left_out: Array | None = None
    missed: Missed | None = None

    @classmethod
    def of_two(cls, e: Array, h0: Array, h1: Array) -> "Arms":
        """From the chance of treatment, and the outcome without and with it."""
        return cls(np.array([1 - e, e]), np.array([h0, h1]))

    @property
    def held_out(self) -> "Arms":
        """Predictions that have not seen their own rows."""
        return self if self.left_out is None else Arms(self.e, self.left_out, None, self.missed)

    @property
    def corrected(self) -> Array:
        """h with what it missed. That takes a bias out of means, and adds noise to each row."""
        return self.h if self.missed is None else self.h + self.missed.values

    def residual(self, data: Data) -> Array:
        """The outcome less the prediction for the row's own arm."""
        return data.y - data.in_own_arm(self.h)


def arm_weights(estimand: Estimand, data: Data, e: Array) -> tuple[Array, Array]:
    """The weights of the rows described, (n,), and those that make each arm resemble them."""
    arms = data.arms * data.w
    if estimand == "weighted":
        return data.w * e[0] * e[1], arms * e[::-1]
    if estimand == "att":
        return arms[1], np.array([arms[0] * e[1] / e[0], arms[1]])
    return data.w, arms / e


def beside(blocks: Iterable[Array]) -> Array:
    """Blocks of columns side by side, with each column contiguous in memory."""
    return np.vstack([block.T for block in blocks]).T


def scatter(data: Data, values: Array, shares: Array) -> Array:
    """Each row's influence on the means ``values @ shares``.

    It is the jackknife's: a cluster that holds the share s of the weight counts 1 / (1 − s) times.
    """
    held = held_share(data, shares).clip(max=FULL_LEVERAGE)
    return shares * (values[:, None] - values @ shares) / (1 - held)


@dataclass(frozen=True)
class Levels:
    """The arms' means, whose segments vary fastest, and what their rare events leave unseen."""

    effects: Effects
    rare: Rare

    def along(self, contrasts: Array) -> Effects:
        """Some contrasts of them."""
        own = self.effects.along(contrasts)
        if not self.rare.rarity.any():
            return own
        return replace(own, further=own.further + self.rare.unseen(own.se**2, contrasts))

    @classmethod
    def stack(cls, parts: Sequence["Levels"]) -> "Levels":
        """Those of several outcomes."""
        rare = np.hstack([astuple(part.rare) for part in parts])
        return cls(Effects.stack([part.effects for part in parts]), Rare(*rare))


class AIPW:
    """Augmented inverse weighting (Robins, Rotnitzky and Zhao, 1994), in each segment.

    ``described`` and each arm's ``observed`` are the rows' shares in the two means, (n, segments).
    """

    def __init__(self, estimand: Estimand, data: Data, arms: Arms) -> None:
        self.estimand, self.data, self.arms = estimand, data, arms
        described, of_arms = arm_weights(estimand, data, arms.e)
        weights = [data.interact(w[:, None]) for w in (described, *of_arms)]
        self._plain = [*weights]
        self.is_empty = np.any([~w.any(axis=0) for w in weights], axis=0)
        for arm in range(0 if data.blocks is None else 1 if estimand == "att" else len(of_arms)):
            weights[1 + arm] = weights[1 + arm] + calibration(data, arm)
        totals = np.array([w.sum(axis=0) for w in weights])
        totals[totals == 0] = 1
        self.described, *self.observed = map(np.divide, weights, totals)
        self._h, self._left_out = [*arms.corrected], [*arms.held_out.corrected]
        if estimand == "att":
            # The treated's own mean needs no model. With h₀ there, its scatter cancels the other's.
            self._h[1] = self._left_out[1] = self._left_out[0]
        pairs = zip(self._h, self.observed, strict=True)
        self.means: Array = np.ravel([h @ self.described + (data.y - h) @ own for h, own in pairs])

    @property
    def contrasts(self) -> Array:
        """What turns the means into each arm's effect against the baseline."""
        arms = np.eye(len(self.observed))
        return np.kron(arms[1:] - arms[0], np.eye(len(self.is_empty)))

    @property
    def theta(self) -> Array:
        """Those effects."""
        return self.contrasts @ self.means

    @property
    def parts(self) -> list[Array]:
        """Each row's part in each arm's means, which are their sums, (n, segments)."""
        pairs = zip(self._h, self.observed, strict=True)
        return [h[:, None] * self.described + (self.data.y - h)[:, None] * own for h, own in pairs]

    @property
    def slopes(self) -> Array:
        """Each mean's derivative by each row's h in that arm, (n, means)."""
        return beside(self.described - own for own in self.observed)

    @property
    def correction(self) -> Array:
        """How far neighbours' residuals moved the effects."""
        if self.arms.missed is None:
            return np.zeros(len(self.contrasts))
        return self.contrasts @ (self.arms.missed.values @ self.slopes)

    @cached_property
    def _by_log_weight(self) -> list[Array]:
        residual = self.data.y - self.data.in_own_arm(self.arms.corrected)
        return [own * (residual[:, None] - residual @ own) for own in self.observed]

    def by_log_odds(self, arm: int, e: Array) -> Array:
        """Their derivatives by one arm's log odds, where e is the chances before any bound."""
        tilt = float(arm == 1) if self.estimand == "att" else e[arm]
        return beside(
            own * ((tilt - (k == arm)) * (self.arms.e[k] == e[k]))[:, None]
            for k, own in enumerate(self._by_log_weight)
        )

    def levels(self, carried: Array | float = 0.0) -> Levels:
        """The means with the jackknife's influences, to which fitting the models adds some."""
        data, parts = self.data, []
        for h, own in zip(self._left_out, self.observed, strict=True):
            of_residuals = within_blocks(data, own, self.described, scatter(data, data.y - h, own))
            parts.append(scatter(data, h, self.described) + of_residuals)
        effects = Effects.of(self.means, one_by_one(data, beside(parts) + carried), data.clusters)
        if self.arms.missed is not None:
            effects = replace(effects, allowance=self.arms.missed.allowance(self.slopes))
        return Levels(
            replace(effects, count=int(data.repeats.sum())), Rare.of(data, beside(self.observed))
        )

    def scored(self, levels: Levels) -> Scored:
        """The effects against the baseline, with what a sensitivity analysis needs."""
        data, (baseline, *others) = self.data, self.observed
        is_lost = [
            held_share(data, w).max(axis=0) >= FULL_LEVERAGE * w.sum(axis=0) for w in self._plain
        ]
        is_lost = [own | is_lost[0] | is_lost[1] for own in is_lost[2:]]
        signed = beside(own - baseline for own in others) / data.w.clip(min=1e-300)[:, None]
        gram, residual = (signed.T * data.w) @ signed, self.arms.residual(data)
        return Scored(
            **levels.along(self.contrasts).parts,
            instrument=signed @ np.linalg.pinv(gram, 1e-15, hermitian=True),
            residual=residual if data.blocks is None else data.blocks.within(residual),
            lost=np.eye(len(gram))[np.ravel(is_lost)],
        )

    def solve(self, carried: Array | float = 0.0) -> Effects:
        """The effects against the baseline alone."""
        return self.levels(carried).along(self.contrasts)
