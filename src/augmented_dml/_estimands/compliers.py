"""The effect on those whom a yes-or-no instrument moves (Imbens and Angrist, 1994).

It is the instrument's average effect on the outcome, over that on the treatment (Frölich, 2007).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from augmented_dml._core.averages import AIPW, Levels
from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects, Scored
from augmented_dml._core.instruments import Diagnosis, Moments, ratios
from augmented_dml._core.variance import one_by_one
from augmented_dml._estimands.means import AverageFit
from augmented_dml.errors import InputError


@dataclass(frozen=True)
class ComplierFit:
    """Two fits whose arms are the instrument's values. In all else it is the first of them."""

    of_outcome: AverageFit
    of_take_up: AverageFit

    @classmethod
    def of(cls, fit: AverageFit, t: Array) -> "ComplierFit":
        """From the outcome's fit, and the treatment."""
        return cls(fit, fit.on(t))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "of_outcome"), name)

    def on(self, y: Array) -> "ComplierFit":
        """For another outcome."""
        return replace(self, of_outcome=self.of_outcome.on(y))

    @cached_property
    def levels(self) -> Levels:
        """The outcome's means under either value of the instrument, and then the treatment's."""
        return Levels.stack([self.of_outcome.levels, self.of_take_up.levels])

    @cached_property
    def _ratios(self) -> tuple[Effects, list[Moments]]:
        effects = Effects.stack([self.of_outcome.solution, self.of_take_up.solution])
        if not self.of_take_up.solution.theta.all() and not len(self.of_outcome.solution.lost):
            raise InputError("The instrument moves nobody's treatment, or in some segment none.")
        return ratios(effects)

    @cached_property
    def solution(self) -> Scored:
        """The ratio in each segment."""
        return replace(self.of_outcome.solution, **self._ratios[0].parts)

    @property
    def diagnosis(self) -> Diagnosis:
        """The instrument's strength, and what gives the robust set."""
        first, moments = self.of_take_up.solution, self._ratios[1]
        strength = (first.theta / first.se.clip(min=1e-100)) ** 2
        strength[first.se < 1e-8] = np.inf
        return Diagnosis(strength, np.nan, 0, moments[0] if len(moments) == 1 else None)

    def mean_among_compliers(self, values: Array) -> Effects:
        """In each segment, the mean of something that the instrument cannot change.

        Each row counts by its doubly robust score for the effect on the treatment.
        """
        fit, is_known = self.of_take_up, ~np.isnan(values)
        data, arms = fit.data, fit.stage.arms.held_out
        aipw = AIPW(fit.estimand, data, arms)
        scores = (aipw.parts[1] - aipw.parts[0]) * is_known[:, None]
        shares, values = scores / scores.sum(axis=0), np.nan_to_num(values)
        influence = shares * (values[:, None] - values @ shares)
        return Effects.of(values @ shares, one_by_one(data, influence), data.clusters)
