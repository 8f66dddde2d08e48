"""Repeats a fit on new splits until the seed hardly matters."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from augmented_dml._core.aggregation import OverSplits
from augmented_dml._core.averages import Levels
from augmented_dml._core.data import Array
from augmented_dml._core.instruments import Diagnosis
from augmented_dml._core.sensitivity import bias_scales, representers
from augmented_dml._core.variance import cluster_sums, one_by_one
from augmented_dml._estimands.protocol import Fitted

# Splits stop once the seed moves no estimate by more than this many standard errors.
SETTLED_NOISE = 0.15
# The cap falls with the rows, so that the work in all is about that of one fit to this many.
ROW_BUDGET = 250_000
MAX_SPLITS = 100
# On small tables a rare split lands far from the rest, which two that agree would not reveal.
LEAST_ROW_BUDGET = 20_000
LEAST_SPLITS = 12


@dataclass(frozen=True)
class Repeated:
    """The first split's fit, and what all splits say together.

    Attributes
    ----------
    bias_scale : OverSplits
        That of :func:`bias_scales`.
    roles : Counter
        In how many splits each pool member played each role.
    """

    first: Fitted
    average: OverSplits
    bias_scale: OverSplits
    roles: Counter[tuple[str, str]]
    notes: list[str]
    diagnoses: list[Diagnosis]
    effective_clusters: Array
    means: OverSplits | None

    @property
    def levels(self) -> Levels | None:
        """The arms' means, if the fits have any."""
        first = self.first.levels
        return Levels(self.means, first.rare) if self.means and first else None

    @property
    def instruments(self) -> Diagnosis | None:
        """What the splits say about any instruments."""
        return Diagnosis.mean(self.diagnoses) if self.diagnoses else None

    @property
    def settled(self) -> bool:
        """Whether the noise left is small enough."""
        return bool((self.average.noise <= SETTLED_NOISE * self.average.se).all())


def split_cap(n: int) -> int:
    """The most splits that are made of n rows unasked."""
    return int(np.clip(ROW_BUDGET // n, 2, MAX_SPLITS))


def _effective_clusters(fit: Fitted, contrasts: Array) -> Array:
    """For each estimate, (Σs)² / Σs², where s is a cluster's or row's share of T's variation."""
    data = fit.data
    squares = representers(data, fit.solution, contrasts) ** 2 * data.w[:, None]
    sums = one_by_one(data, squares) if data.groups is None else cluster_sums(squares, data.groups)
    return squares.sum(axis=0) ** 2 / (sums**2).sum(axis=0).clip(min=1e-300)


def repeat(fits: Iterable[Fitted], contrasts: Array, *, stop_early: bool) -> Repeated:
    """Average the fits' estimates of ``contrasts @ theta``. They share their data."""
    so_far = None
    for count, fit in enumerate(fits, 1):
        split, scale = fit.solution.along(contrasts), bias_scales(fit.data, fit.solution, contrasts)
        roles = Counter((member.learner, member.role) for member in fit.members)
        own = [] if fit.diagnosis is None else [fit.diagnosis]
        if so_far is None:
            so_far = Repeated(
                fit,
                OverSplits.first(split),
                OverSplits.first(scale),
                roles,
                fit.notes,
                own,
                _effective_clusters(fit, contrasts),
                OverSplits.first(fit.levels.effects) if fit.levels else None,
            )
            continue
        so_far = Repeated(
            so_far.first,
            so_far.average.including(split),
            so_far.bias_scale.including(scale),
            so_far.roles + roles,
            list(dict.fromkeys([*so_far.notes, *fit.notes])),
            so_far.diagnoses + own,
            so_far.effective_clusters,
            so_far.means.including(fit.levels.effects) if so_far.means and fit.levels else None,
        )
        least = np.clip(LEAST_ROW_BUDGET // len(fit.data.y), 2, LEAST_SPLITS)
        if stop_early and count >= least and so_far.settled:
            break
    assert so_far is not None
    return so_far
