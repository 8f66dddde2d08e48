"""The first stage of an average effect: the chance of treatment, and each arm's outcome."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.dummy import DummyRegressor

from augmented_dml._core.allowance import Allowance
from augmented_dml._core.averages import Arms, Estimand, ThreeMeans
from augmented_dml._core.data import Array, Data
from augmented_dml._core.overlap import bounded, calibrated
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.folds import Folds, halved
from augmented_dml._nuisance.learners import Learner, Source, distinct
from augmented_dml._nuisance.members import PoolMember
from augmented_dml._nuisance.sandwich import carried, design, is_parametric
from augmented_dml._nuisance.stacking import Stack
from augmented_dml._nuisance.twins import regressor_twin
from augmented_dml.errors import InputError

_FEWEST = 3
_REACH = 2.0


@dataclass(frozen=True)
class ArmStage:
    """The stacks behind ``Arms``. The effect on the treated needs none for ``h1``."""

    estimand: Estimand
    m: Stack
    h0: Stack
    h1: Stack | None

    @classmethod
    def fit(
        cls, estimand: Estimand, of_t: Stack, h0: Sequence[Source], h1: Sequence[Source]
    ) -> "ArmStage":
        """Stack each arm's members. Their errors count where the estimand needs them."""
        fitter, data, t, e = of_t.fitter, of_t.fitter.data, of_t.target, _chances(estimand, of_t)
        need = e + 1e-6 if estimand == "att" else 1.0
        untreated = Stack.of(
            _in_arm(fitter, 0, fitter.folds),
            _able(h0, data.y[t == 0]),
            data.y,
            data.w * (1 - t) * need,
        )
        if estimand == "att":
            return cls(estimand, of_t, untreated, None)
        treated = Stack.of(
            _in_arm(fitter, 1, fitter.folds), _able(h1, data.y[t == 1]), data.y, data.w * t
        )
        return cls(estimand, of_t, untreated, treated)

    @property
    def data(self) -> Data:
        """What was fitted."""
        return self.m.fitter.data

    @property
    def arms(self) -> Arms:
        """The predictions."""
        return Arms(_chances(self.estimand, self.m), self.h0.values, (self.h1 or self.h0).values)

    def carried(self, means: ThreeMeans) -> Array:
        """Each row's influence through the parametric models."""
        by_e, by_h0, by_h1 = means.slopes
        total = carried(self.h0, by_h0) + (0 if self.h1 is None else carried(self.h1, by_h1))
        if _is_taken_as_it_is(self.m):
            total += carried(self.m, by_e * (means.arms.e == self.m.values)[:, None])
        return total

    def effect(self, seed: int) -> Array:
        """The effect given X, for the variance of the sample's own effect."""
        data, arms, t = self.data, self.arms, self.data.t[:, 0]
        effect: Array = arms.h1 - arms.h0
        if self.h1 is None:
            # An effect is usually simpler than the treated's outcome, and so easier to learn.
            own = [regressor_twin(g, seed) for g in self.h0.members if isinstance(g, Learner)]
            fitter, gap = _in_arm(self.m.fitter, 1, self.m.fitter.folds), data.y - arms.h0
            effect = Stack.of(fitter, fitter.contenders(own, gap), gap, data.w * t).values
        models = self.h0.fits[int(self.h0.shares.argmax())].models
        if not (is_parametric(self.h0.leader) and models):
            return effect
        # A wrong model errs differently in the two arms, which looks like an effect. The
        # weighted residuals show that part, if the chances are right.
        features, e = design(models[0][0], data)[0], arms.e
        gram = (features.T * (data.w * e * (1 - e))) @ features
        moments = (data.w * (t - e) * (data.y - arms.h0 - t * effect)) @ features
        return effect + features @ np.linalg.lstsq(gram, moments, rcond=1e-11)[0]

    def allowance(self) -> Allowance:
        """From how far the estimate moves when each role's leader gets half of its rows.

        On half its rows a learner can go wild for a few, and a mean would follow them. They say
        nothing about its bias, so no row's outcome may move by over two of its usual errors.
        """
        data, t = self.data, self.data.t[:, 0]

        def leaders(fitters: Sequence[CrossFitter]) -> Arms:
            m, h0 = self.m.alone_on(fitters[0]), self.h0.alone_on(fitters[1])
            return replace(self, m=m, h0=h0, h1=self.h1 and self.h1.alone_on(fitters[2])).arms

        def held(half: Array, own: Array, inside: Array) -> Array:
            reach = _REACH * np.sqrt(np.average((data.y - own) ** 2, weights=data.w * inside))
            return half.clip(own - reach, own + reach)

        fitter, thetas = self.m.fitter, []
        whole = leaders([stack.fitter for stack in (self.m, self.h0, self.h1 or self.h0)])
        for folds in halved(fitter.folds, data):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                half = leaders([fitter.on(folds), *(_in_arm(fitter, arm, folds) for arm in (0, 1))])
            half = Arms(half.e, held(half.h0, whole.h0, 1 - t), held(half.h1, whole.h1, t))
            thetas.append(ThreeMeans(self.estimand, data, half).theta)
        b = np.mean(thetas, axis=0) - ThreeMeans(self.estimand, data, whole).theta
        return Allowance(b / 2, np.outer(b, b))

    def members(self, everyone: Sequence[Source]) -> list[PoolMember]:
        """Each member's errors, for the treatment and for the untreated's outcome."""
        found = []
        for member in distinct(everyone):
            (of_t, in_m), (of_y, in_g) = (_standing(stack, member) for stack in (self.m, self.h0))
            leads = [
                r
                for r, s, own in (("m", self.m, in_m), ("g", self.h0, in_g))
                if own == s.shares.max()
            ]
            role = (
                f"best for {' and '.join(leads)}"
                if leads
                else "stacked"
                if in_m or in_g
                else "dropped"
            )
            label = member.label if isinstance(member, Learner) else "given predictions"
            found.append(PoolMember(label, of_t, of_y, role))
        return found


def _standing(stack: Stack, member: Source) -> tuple[float, float]:
    """The member's root mean squared error and its share; NaN and 0 if it is not in the stack."""
    for other, fit, share in zip(stack.members, stack.fits, stack.shares, strict=True):
        if len(distinct([member, other])) == 1:
            return float(np.sqrt(stack.fitter.loss(stack.target, fit.values))), float(share)
    return np.nan, 0.0


def _is_taken_as_it_is(m: Stack) -> bool:
    return len(m.members) == 1 and is_parametric(m.members[0])


def _chances(estimand: Estimand, m: Stack) -> Array:
    return bounded(estimand, m.fitter.data, unbounded_chances(m))


def unbounded_chances(m: Stack) -> Array:
    """A lone parametric model may be right, which calibrating it could only spoil."""
    return m.values if _is_taken_as_it_is(m) else calibrated(m.fitter.data, m.values)


def _able(members: Sequence[Source], y: Array) -> Sequence[Source]:
    """An outcome such as take-up can be constant in one arm, where no classifier can be fitted."""
    return members if np.ptp(y) else [Learner("the constant", (DummyRegressor(),), is_ours=True)]


def _in_arm(fitter: CrossFitter, arm: int, folds: Folds) -> CrossFitter:
    """A cross-fitter that trains on one arm and is judged on it, and predicts every row."""
    inside = fitter.data.t[:, 0] == arm
    own = [(train[inside[train]], test) for train, test in folds]
    if min(len(train) for train, _ in own) < _FEWEST:
        raise InputError(
            f"A training fold has fewer than {_FEWEST} {('untreated', 'treated')[arm]} rows. An "
            "average effect needs more of them, in more clusters."
        )
    return CrossFitter(fitter.data, own, n_jobs=fitter.n_jobs, keep_models=True, judged=inside)
