"""Each row's chance of each arm. One model of them serves every outcome.

Each arm's log odds against one reference arm are fitted on the rows of those two, which is
consistent for a multinomial logit (Begg and Gray, 1984).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from augmented_dml._core.averages import AIPW, Estimand
from augmented_dml._core.data import Array, Data
from augmented_dml._core.identification import check_data, check_treatment_model
from augmented_dml._core.overlap import Gaps, bounded
from augmented_dml._learning.design import Design
from augmented_dml._learning.features import SideBySide
from augmented_dml._learning.learn import SEARCH, Searcher, Task
from augmented_dml._learning.logistic import Logistic

# Even a plain logistic regression has this penalty, so that it survives separation.
_LEAST_PENALTY = 1e-4


@dataclass(frozen=True)
class Chances:
    """Those of a known design. Every array is (arms, n)."""

    data: Data
    estimand: Estimand

    @property
    def described(self) -> str:
        """The model, in a few words."""
        return "known chances" if self.data.blocks is None else "the blocks' shares"

    @cached_property
    def values(self) -> Array:
        """The chances, before they are bounded."""
        assert self.data.chances is not None
        return np.ascontiguousarray(self.data.chances.T)

    @cached_property
    def score(self) -> Array:
        """A prediction of each arm that has not seen the row's own."""
        return self.values

    @cached_property
    def bounded(self) -> Array:
        """The chances as the weights have them."""
        return self.values

    @cached_property
    def gaps(self) -> Gaps:
        """Where overlap fails."""
        return Gaps([], np.zeros(len(self.data.y), bool))

    @cached_property
    def pairs(self) -> dict[int, Data]:
        """Each arm as a yes-or-no treatment, with weight only on it and on the reference.

        Of over two arms that is the largest, so that the choice of a baseline changes nothing.
        """
        data, arms = self.data, self.data.arms
        check_data(data)
        if len(arms) == 2:
            return {1: data}
        reference = int((arms @ data.w).argmax())
        return {
            k: replace(data, t=arm[:, None], weights=data.w * (arm + arms[reference]))
            for k, arm in enumerate(arms)
            if k != reference
        }

    def carried(self, aipw: AIPW) -> Array | float:
        """Each row's influence on the arms' means, through fitting the model."""
        return 0.0

    def refit(self, columns: Array) -> Array:
        """What fitting the model would leave of other columns than the arms, to first order."""
        return columns


@dataclass(frozen=True)
class LearntChances(Chances):
    """What all that are learnt have in common."""

    def from_log_odds(self, log_odds: list[Array]) -> Array:
        """The chances, from each pair's log odds."""
        table = np.zeros(self.data.arms.shape)
        table[[*self.pairs]] = log_odds
        odds = np.exp(table - table.max(axis=0))
        return odds / odds.sum(axis=0)

    @cached_property
    def bounded(self) -> Array:
        """The chances as the weights have them."""
        return bounded(self.estimand, self.data, self.values)

    @cached_property
    def gaps(self) -> Gaps:
        """Where overlap fails."""
        return Gaps.of(self.estimand, self.data, self.score)


@dataclass(frozen=True)
class SearchedChances(LearntChances):
    """Logistic regressions on the features that searches find. Other models' may be ``known``."""

    searcher: Searcher
    known: Array | None = None

    described = SEARCH

    @cached_property
    def logistics(self) -> list[Logistic]:
        """One for each pair."""
        searcher, fitted = self.searcher, []
        found = searcher.find([Task(p.t[:, 0], among=p.w > 0) for p in self.pairs.values()])
        for (arm, pair), features in zip(self.pairs.items(), found, strict=True):
            known = None
            if self.known is not None:
                both = self.known[arm] + np.delete(self.known, [*self.pairs], axis=0)[0]
                known = logit((self.known[arm] / both.clip(1e-9)).clip(1e-3, 1 - 1e-3))[:, None]
            table = SideBySide([features], searcher.x, known)
            fitted.append(Logistic(Design.of(table, len(pair.y)), pair))
        return fitted

    @cached_property
    def values(self) -> Array:
        """The fitted ones."""
        return self.from_log_odds([logistic.index for logistic in self.logistics])

    @cached_property
    def score(self) -> Array:
        """With each row's own cluster left out."""
        score = self.from_log_odds([logistic.left_out() for logistic in self.logistics])
        check_treatment_model(self.data, score[1:].T)
        return score

    def carried(self, aipw: AIPW) -> Array | float:
        """Each row's influence on the arms' means, through the coefficients."""
        pairs = zip(self.pairs, self.logistics, strict=True)
        return sum(logistic.carried(aipw.by_log_odds(arm, self.values)) for arm, logistic in pairs)

    def refit(self, columns: Array) -> Array:
        """Less the mean of each pair's last Newton step on them."""
        return columns - sum(each.smoother(columns) for each in self.logistics) / len(self.pairs)


@dataclass(frozen=True)
class LinearChances(SearchedChances):
    """On the controls as they are."""

    described = "logistic"

    @cached_property
    def logistics(self) -> list[Logistic]:
        """One for each pair."""
        pairs, x = self.pairs.values(), self.searcher.x
        design = Design.of(x.__getitem__, len(x))
        return [Logistic(design, pair, _LEAST_PENALTY) for pair in pairs]
