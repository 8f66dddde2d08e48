"""How a dose depends on the controls.

The ratio f(t | x) / f(t) is the odds that a pair (t, x) is a real row, rather than one row's dose
beside another's controls. So a logistic regression learns it, whatever values the dose takes
(Arbour, Dimmery and Sondhi, 2021).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.identification import check_data, check_treatment_model
from augmented_dml._core.overlap import RARER
from augmented_dml._learning.blocks import Spline
from augmented_dml._learning.design import Design
from augmented_dml._learning.features import SideBySide
from augmented_dml._learning.learn import Searcher, Task
from augmented_dml._learning.logistic import Logistic
from augmented_dml._learning.sampling import search_rows
from augmented_dml._learning.smoother import NO_PENALTY, Smoother
from augmented_dml._learning.tails import Inputs

# A value that this share of the rows have is a mass, at which anything may jump.
_MASS = 0.05
# So many of the largest masses get a model of their own chance.
_MODELLED = 3
# Each row's controls meet this many other rows' doses.
_STRANGERS = 4
# A row's spread is held above this share of the mean one. Under it, the dose is as good as fixed.
_LEAST_SPREAD = 0.1
_FEW_KNOTS = np.array([0.02, 0.25, 0.5, 0.75, 0.98])


@dataclass(frozen=True)
class Curves:
    """Functions of one variable: a line, a natural spline and an indicator of each mass."""

    centre: float
    scale: float
    inputs: Inputs
    spline: Spline | None
    masses: Array

    @classmethod
    def of(cls, values: Array, shares: Array = _FEW_KNOTS) -> "Curves":
        """With knots at these quantiles of the values that are no mass."""
        levels, counts = np.unique(values, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        masses = levels[order[: np.count_nonzero((counts >= _MASS * len(values)) & (counts > 2))]]
        centre, scale = values.mean(), values.std() or 1.0
        inputs = Inputs.of((x := (values[:, None] - centre) / scale), np.arange(1))
        rest = inputs(x)[~np.isin(values, masses)]
        return cls(centre, scale, inputs, Spline.of(rest, 0, shares) if len(rest) else None, masses)

    def parts(self, values: Array) -> list[Array]:
        """The line, on the variable's own scale and any tamer one; the spline; and the masses."""
        x = self.inputs((values[:, None] - self.centre) / self.scale)
        bends = self.spline(x) if self.spline else x[:, :0]
        return [x[:, self.inputs.distinct], bends, 1.0 * (values[:, None] == self.masses)]

    def __call__(self, values: Array) -> Array:
        return np.hstack(self.parts(values))


@dataclass(frozen=True)
class DoseModel:
    """By searches, or by least squares on a ``table``. Another model's mean may be ``known``.

    A ``sample`` of 1 or 2 searches for the mean on half of the rows, and takes all else from the
    ``whole``.
    """

    data: Data
    searcher: Searcher
    table: Array | None = None
    known: Array | None = None
    sample: int = 0
    whole: "DoseModel | None" = None

    @property
    def t(self) -> Array:
        """The doses."""
        return self.data.t[:, 0]

    @property
    def is_searched(self) -> bool:
        """Whether a search finds the mean's features."""
        return self.known is None and self.table is None

    def from_half(self, sample: int) -> "DoseModel":
        """With the mean's features from half of the rows, if a search finds them."""
        return replace(self, sample=sample, whole=self) if self.is_searched else self

    def _features(self, target: Array, sample: int = 0) -> SideBySide:
        if self.table is not None:
            return SideBySide([], self.searcher.x, self.table * NO_PENALTY)
        return SideBySide(self.searcher.find([Task(target, sample)]), self.searcher.x)

    def _regression(self, target: Array, sample: int = 0) -> tuple[Array, Array]:
        """Its fitted values, and its residuals with each row's cluster left out."""
        design = Design.of(self._features(target, sample), len(target))
        smoother = Smoother(design, self.data.w, target=target)
        fitted = smoother.design @ smoother.fitted
        return fitted, smoother.left_out((target - fitted)[:, None], self.data)[:, 0]

    @cached_property
    def features(self) -> SideBySide:
        """Those of the mean."""
        none = SideBySide([], self.searcher.x)
        return self._features(self.t, self.sample) if self.known is None else none

    @cached_property
    def _mean(self) -> tuple[Array, Array]:
        check_data(self.data)
        known = self.known
        mean, residual = (
            self._regression(self.t, self.sample) if known is None else (known, self.t - known)
        )
        check_treatment_model(self.data, (self.t - residual)[:, None])
        return mean, residual

    @property
    def mean(self) -> Array:
        """E[T | X]. Left-out predictions would not do: where it is flat, they mirror the dose."""
        return self._mean[0]

    @property
    def held_out(self) -> Array:
        """The same, had each row's cluster been left out."""
        return self.t - self._mean[1]

    def refit(self, columns: Array) -> Array:
        """What the mean's regression leaves of other columns."""
        return Smoother(Design.of(self.features, len(columns)), self.data.w).residual(columns)

    @cached_property
    def _spread(self) -> tuple[Array, float]:
        if self.whole is not None:
            return self.whole._spread
        distance = np.abs(self._mean[1]) * np.sqrt(np.pi / 2)
        return self._regression(distance)[0], float(self.data.mean(distance))

    @cached_property
    def spread(self) -> Array:
        """The dose's deviation given X, were it normal."""
        return self._spread[0].clip(min=_LEAST_SPREAD * self._spread[1])

    @property
    def fixed(self) -> Array:
        """Marks the rows whose controls leave the dose next to no room, and that took it."""
        least, distance = _LEAST_SPREAD * self._spread[1], np.abs(self.t - self.mean)
        is_narrow = (self._spread[0] < 2 * least) & (distance < 2 * least)
        # Doses on a smaller scale than the others' are narrow too, but scatter all the same.
        if is_narrow.any() and np.median(distance[is_narrow]) > least / 5:
            is_narrow &= np.isin(self.t, self.curves.masses)
        return 1.0 * is_narrow

    @cached_property
    def curves(self) -> Curves:
        """A few functions of the dose."""
        return Curves.of(self.t)

    @cached_property
    def summaries(self) -> Array:
        """A few functions of the controls, on which the dose's distribution is taken to depend."""
        chances = [
            logit(self._regression(1.0 * (self.t == mass))[0].clip(0.02, 0.98))
            for mass in self.curves.masses[:_MODELLED]
        ]
        table = np.column_stack([self.mean, np.log(self.spread), *chances])
        return (table - table.mean(axis=0)) / table.std(axis=0).clip(
            min=1e-6 * np.abs(table).max(axis=0) + 1e-12
        )

    def of_residual(self, t: Array, rows: Indices | slice) -> Array:
        """Functions of a dose's distance from its mean, in deviations. The first is that itself."""
        z = (t - self.mean[rows]) / self.spread[rows]
        bumps = np.exp(-((z[:, None] - np.arange(-2, 3)) ** 2) / 2)
        return np.column_stack([z, np.tanh(z), bumps])

    def crossed(self, t: Array, rows: Indices | slice) -> Array:
        """Functions of the dose, alone and times each summary."""
        of_t, summaries = self.curves(t), self.summaries[rows]
        return np.hstack([of_t, (of_t[:, :, None] * summaries[:, None]).reshape(len(t), -1)])

    def _pairs(self, t: Array, rows: Indices | slice) -> Array:
        """The log ratio were all normal, and then functions that may correct it."""
        own, summaries, curves = self.of_residual(t, rows), self.summaries[rows], self.curves
        z, u = own[:, 0].clip(-6, 6), ((t - curves.centre) / curves.scale).clip(-6, 6)
        normal = (u**2 - z**2) / 2 - np.log(self.spread[rows])
        others = np.abs(z), u**2, own[:, 1:], self.crossed(t, rows), summaries, summaries**2
        return np.column_stack([normal, *others])

    @cached_property
    def _odds(self) -> tuple[Array, float]:
        """The coefficients of the log ratio on the pairs' features, and its constant."""
        data, rng = self.data, np.random.RandomState(self.searcher.seed)
        own = search_rows(len(self.t), rng, None)
        doses = np.concatenate([own, *(rng.permutation(own) for _ in range(_STRANGERS))])
        rows, is_real = np.tile(own, 1 + _STRANGERS), np.arange(len(doses)) < len(own)
        table = self._pairs(self.t[doses], rows)
        centre, scale = table.mean(axis=0), table.std(axis=0).clip(min=1e-12)
        # The first has next to no penalty, so that the others must earn their own.
        scale[0] /= 1000
        w = data.w[rows] * np.where(is_real, 1, data.w[doses] / data.w[own].mean())
        design = Design(
            np.column_stack([np.ones(len(w)), (table - centre) / scale]).__getitem__, len(w)
        )
        constant, *slopes = Logistic(design, Data(w, 1.0 * is_real[:, None], weights=w)).coef
        return slopes / scale, constant - centre @ (slopes / scale) + np.log(_STRANGERS)

    def log_ratio(self, t: Array) -> Array:
        """That of f(t | x) to f(t), with a dose for each row."""
        coef, constant = self._odds
        return Design(lambda rows: self._pairs(t[rows], rows), len(t)) @ coef + constant

    @cached_property
    def weights(self) -> Array:
        """What makes the rows at any dose resemble all rows.

        They may be scaled by any function of the dose. Where they scatter most, they are scaled
        down as their variance asks if they are lognormal, so that they do not shake other doses.
        """
        logs = -self.log_ratio(self.t).clip(min=-np.log(RARER))
        design = Design.of(lambda rows: self.curves(self.t[rows]), len(logs))
        usual = design @ Smoother(design, self.data.w, target=logs).fitted
        return np.exp(logs + 2 * usual.clip(max=0))

    def supports(self, dose: float) -> Array:
        """Marks the rows that could have had this dose."""
        return 1.0 * (self.log_ratio(np.full(len(self.t), dose)) > -np.log(RARER))

    @cached_property
    def step(self) -> float:
        """Doses this far apart count as neighbours."""
        return self._spread[1] * len(self.t) ** -0.25

    @cached_property
    def ends_apart(self) -> list[float]:
        """The masses at the ends of a continuous range. A slope leaves out any jump to them."""
        levels = np.unique(self.t)
        is_continuous = len(levels) > max(len(self.t) ** 0.5, 3)
        return [end for end in levels[[0, -1]] if is_continuous and end in self.curves.masses]

    @cached_property
    def neighbours(self) -> tuple[Array, Array]:
        """The doses seen next below and above each row's own, a step away or more."""
        levels, step = np.unique(self.t), self.step
        levels = levels[~np.isin(levels, self.ends_apart)]
        t, last = self.t.clip(levels[0], levels[-1]), len(levels) - 1
        below = (np.searchsorted(levels, t - step, "right") - 1).clip(0, last - 1)
        return levels[below], levels[np.searchsorted(levels, t + step).clip(below + 1, last)]
