"""What a result, a table and the audit may ask of any fit."""

from collections.abc import Sequence
from typing import Protocol

from augmented_dml._core.averages import Levels
from augmented_dml._core.data import Array, Data
from augmented_dml._core.effects import Scored
from augmented_dml._core.instruments import Diagnosis
from augmented_dml._core.members import PoolMember
from augmented_dml._core.missed import Missed
from augmented_dml._core.solver import Solution
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.folds import Folds


class Fitted(Protocol):
    """Any estimand, on one split or on none."""

    @property
    def data(self) -> Data:
        """What was fitted."""

    @property
    def solution(self) -> Scored:
        """The effects."""

    @property
    def folds(self) -> Folds:
        """Empty if the models were fitted to all rows."""

    @property
    def models(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""

    @property
    def members(self) -> Sequence[PoolMember]:
        """What each of the learners that we chose among did."""

    @property
    def notes(self) -> list[str]:
        """What a reader should know of the fit."""

    @property
    def propensity(self) -> Array:
        """Each row's chance of each arm, (arms, n)."""

    @property
    def levels(self) -> Levels | None:
        """The arms' means, if the effects are their differences."""

    @property
    def diagnosis(self) -> Diagnosis | None:
        """What the data say about any instruments."""

    def on(self, y: Array) -> "Fitted":
        """The same for another outcome, with this model of the treatment."""


class Coefficient(Fitted, Protocol):
    """The partially linear model. No row's predictions have seen its own values."""

    @property
    def solution(self) -> Solution:
        """The effects."""

    @property
    def specification(self) -> Specification:
        """The score and the learners. Without folds, those that would be cross-fitted."""

    @property
    def m_hat(self) -> Array:
        """The prediction of T, or of the instruments, with any fixed effects."""

    @property
    def g_hat(self) -> Array:
        """The fitted g, with any fixed effects."""

    @property
    def missed(self) -> Missed | None:
        """What neighbours' residuals show that ``g_hat`` lacks, if they were compared."""
