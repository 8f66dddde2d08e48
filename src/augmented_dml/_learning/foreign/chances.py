"""Cross-fitted chances of each arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from augmented_dml._core.averages import AIPW
from augmented_dml._core.data import Array
from augmented_dml._core.identification import check_treatment_model
from augmented_dml._core.overlap import calibrated
from augmented_dml._learning.chances import LearntChances
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.foreign.learners import Source, has_library
from augmented_dml._learning.foreign.named import logistic
from augmented_dml._learning.foreign.sandwich import carried, is_parametric
from augmented_dml._learning.foreign.stacking import Stack

# A learner may predict 0 or 1, which have no log odds.
_EDGE = 1e-9


@dataclass(frozen=True)
class StackedChances(LearntChances):
    """A stack of the candidates ``m`` for each pair of arms.

    For a learning curve, each pair has just one of the ``leaders``, which ``led`` other stacks.
    """

    m: Sequence[Source]
    folds: Folds
    n_jobs: int | None = None
    leaders: Sequence[Source] = ()
    led: "StackedChances | None" = None

    @cached_property
    def candidates(self) -> list[Source]:
        """The library fits chances on their own scale, so a logistic regression joins it."""
        extra = [logistic("logistic regression", penalised=True)] if has_library(self.m) else []
        return [*self.m, *extra]

    @cached_property
    def stacks(self) -> list[Stack]:
        """One for each pair."""
        stacks, candidates = [], self.candidates
        for j, pair in enumerate(self.pairs.values()):
            fitter = CrossFitter(self.data, self.folds, n_jobs=self.n_jobs, keep_models=True)
            fitter = fitter if len(self.pairs) == 1 else fitter.among(pair.w > 0)
            own = [self.leaders[j]] if self.leaders else candidates
            stacks.append(Stack.of(fitter, own, pair.t[:, 0], pair.w))
        return stacks

    def leaders_on(self, folds: Folds | None) -> "StackedChances":
        """Each stack's leader alone, as it is or on other folds."""
        leaders = [s.leader if folds else s.fits[int(s.shares.argmax())] for s in self.stacks]
        return replace(self, folds=folds or self.folds, leaders=leaders, led=self)

    @cached_property
    def score(self) -> Array:
        """The arms as their learners predict them."""
        score = self.from_log_odds([logit(s.values.clip(_EDGE, 1 - _EDGE)) for s in self.stacks])
        if not self.leaders:
            check_treatment_model(self.data, score[1:].T)
        return score

    @property
    def _is_parametric(self) -> bool:
        is_alone = self.led is not None or len(self.candidates) == 1
        return is_alone and all(is_parametric(stack.leader) for stack in (self.led or self).stacks)

    @cached_property
    def values(self) -> Array:
        """The same, calibrated. That could only spoil a lone parametric model that is right."""
        if self._is_parametric:
            return self.score
        if len(self.score) == 2:
            return calibrated(self.data, self.stacks[0].values)
        pairs = zip(self.data.arms, self.score, strict=True)
        return np.array([calibrated(replace(self.data, t=t[:, None]), own)[1] for t, own in pairs])

    def carried(self, aipw: AIPW) -> Array | float:
        """Each row's influence on the arms' means, through a parametric model."""
        total: Array | float = 0.0
        for arm, stack in zip(self.pairs, self.stacks, strict=True) if self._is_parametric else ():
            slope = stack.values * (1 - stack.values)
            scale = np.divide(1, slope, out=np.zeros_like(slope), where=slope > _EDGE)
            total = total + carried(stack, aipw.by_log_odds(arm, self.values) * scale[:, None])
        return total
