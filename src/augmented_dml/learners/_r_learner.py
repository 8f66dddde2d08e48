"""The R-learner of Nie and Wager (2021)."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import norm

from augmented_dml._core.data import Array, Data, Indices, normalise_weights
from augmented_dml._core.identification import is_binary
from augmented_dml._core.overlap import bounded, calibrated
from augmented_dml._core.variance import clearly_beats
from augmented_dml._estimands.ranking import Ranking
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.estimators import (
    Estimator,
    RandomState,
    predicts_classes,
    weight_keyword,
)
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.foreign.learners import Learner
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.learners._residuals import ResidualLearner, average_prediction, vector

# Residuals are kept this share of their typical size away from zero. The rows concerned weigh
# next to nothing, so it only keeps their targets finite.
_FLOOR = 1e-5


def r_loss(
    y: ArrayLike,
    t: ArrayLike,
    l_hat: ArrayLike,
    m_hat: ArrayLike,
    cate: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of ((y − ℓ̂) − cate·(t − m̂))², for choosing among models of the effect.

    Lower is better. ℓ̂, m̂ and ``cate`` must all come from models that did not see these rows,
    and the models compared must share ℓ̂ and m̂.

    Parameters
    ----------
    y : (n,)
        The outcome.
    t : (n,)
        The treatment.
    l_hat, m_hat : (n,)
        Predictions of y and of t from the controls.
    cate : (n,) or float
        Each row's predicted effect.
    sample_weight : (n,), optional
        Sampling weights.

    Examples
    --------
    >>> r_loss(y=[3.0, -1.0], t=[1.0, -1.0], l_hat=[1.0, 1.0], m_hat=[0.0, 0.0], cate=2.0)
    0.0
    """
    n = np.size(y)
    named = {"y": y, "t": t, "l_hat": l_hat, "m_hat": m_hat, "cate": cate}
    outcome, dose, l, m, effect = (vector(name, values, n) for name, values in named.items())
    weights = None if sample_weight is None else normalise_weights(sample_weight, n)
    return float(np.average((outcome - l - effect * (dose - m)) ** 2, weights=weights))


class RLearner(ResidualLearner):
    """An effect that differs between units: minimises :func:`r_loss` over ``model_final``.

    It is not doubly robust: a wrong treatment model biases it.

    Parameters
    ----------
    model_y, model_t, model_final : estimator, optional
        The learners of E[Y|X], E[T|X] and the effect. The first two default to the pool's
        learner with the least out-of-fold loss, and the last to its simplest that does not
        clearly lose. ``model_final`` must accept ``sample_weight``.
    cv : int, splitter or list of (train, test)
    random_state : int, optional
    n_jobs : int, optional
    dose_dependent : bool
        Let the effect depend on t too. It is then the slope from the unit's usual dose m(x) to
        t, not the derivative at t, for which see ``ResponseCurve.marginal_effect``.

    Attributes
    ----------
    l_hat_, m_hat_ : (n,)
        Out-of-fold predictions of the outcome and the treatment.
    model_final_ : estimator

    Examples
    --------
    >>> from augmented_dml.datasets import make_varying
    >>> sample = make_varying(3000, random_state=0)
    >>> model = RLearner(random_state=0).fit(sample.y, sample.t, sample.x)
    >>> low, high = model.effect([[-1.0, 0, 0], [1.0, 0, 0]])  # the truth is 0.1 and 0.9
    >>> print(round(high - low, 1))
    0.8
    """

    def __init__(
        self,
        model_y: Estimator | None = None,
        model_t: Estimator | None = None,
        model_final: Estimator | None = None,
        cv: Any = 5,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        dose_dependent: bool = False,
    ) -> None:
        super().__init__(model_y, model_t, model_final, cv, random_state, n_jobs)
        self.dose_dependent = dose_dependent

    def _fit_final(self, data: Data, folds: Folds) -> None:
        y, t = data.y, data.t[:, 0]
        # The R-loss is the weighted squared error of the ratio of the two residuals.
        v = t - self.m_hat_
        floor = _FLOOR * np.sqrt(np.mean(v**2))
        target, weights = (y - self.l_hat_) / np.copysign(np.abs(v).clip(min=floor), v), v**2
        self._uses_dose = self.dose_dependent
        features = np.column_stack([data.x, t]) if self._uses_dose else data.x
        final = replace(data, y=target, x=features, weights=weights)
        fitter = CrossFitter(final, folds, n_jobs=self.n_jobs)
        learner = _simplest(fitter, self._candidates("model_final"))
        model = learner.for_fold(0)
        if predicts_classes(model):
            raise InputError(
                "model_final is a classifier, but an effect has no classes. Use a regressor."
            )
        keyword = weight_keyword(model, "model_final", "the R-loss weights each row")
        model.fit(features, target, **{keyword: weights})
        self.model_final_ = model
        # For a yes-or-no treatment every row is to count alike, whatever its variance.
        z = v
        if is_binary(t):
            e = bounded("ate", data, calibrated(data, self.m_hat_))[1]
            z = (t - e) / (e * (1 - e))
        judged = Data(
            target, data.t, weights=np.abs(z) * np.abs(v).clip(min=floor), clusters=data.clusters
        )
        self._judged = judged, 1 / np.abs(v).clip(min=floor), final, learner
        self._ranking: Ranking | None = None

    def group_effects(self, n_groups: int = 5, level: float = 0.95) -> pd.DataFrame:
        """The mean effect in groups of the training rows, ranked by their predicted effect.

        The rows are cut into five blocks, and each of the last four is ranked by ``model_final``
        fitted to the blocks before it. So the intervals hold however badly it overfits.

        Parameters
        ----------
        n_groups : int
            How many equal groups.
        level : float
            The confidence of each interval.

        Returns
        -------
        DataFrame
            From the lowest group up: ``rows``, the mean ``predicted`` effect, and the measured
            ``effect`` with its ``se``, ``lower`` and ``upper``.
        """
        if not (
            isinstance(n_groups, Integral) and isinstance(level, Real) and 0 < float(level) < 1
        ):
            raise InputError("n_groups must be a whole number, and level lie between 0 and 1.")
        ranking = self._ranked()
        inside, found = ranking.members(int(n_groups)), ranking.groups(int(n_groups))
        rows, margin = inside.sum(axis=0), norm.ppf((1 + level) / 2) * found.se
        columns = {"rows": rows.astype(int), "predicted": ranking.predicted @ inside / rows}
        columns |= {"effect": found.theta, "se": found.se}
        columns |= {"lower": found.theta - margin, "upper": found.theta + margin}
        return pd.DataFrame(columns, pd.RangeIndex(1, n_groups + 1, name="group"))

    def variation_test(self) -> pd.Series:
        """Whether the learner has found any variation in the effect, on the same honest ranks.

        Returns
        -------
        Series
            The ``slope`` of the effect from the lowest rank to the highest, its ``se``, and the
            one-sided ``p_value`` for a slope of zero.
        """
        # The variance of a rank is 1 / 12.
        slope, se = self._ranked().rate().single(np.array([12.0]))
        return pd.Series({"slope": slope, "se": se, "p_value": norm.sf(slope / se) if se else 1.0})

    def _ranked(self) -> Ranking:
        self._check_fitted()
        if self._uses_dose:
            raise DeclinedError(
                "Groups must not depend on the treatment, but this learner's predictions do. "
                "Fit it with dose_dependent=False."
            )
        judged, loudness, final, learner = self._judged

        def predict(train: Indices, test: Indices) -> Array:
            fitter = CrossFitter(final, [(train, test)], n_jobs=self.n_jobs)
            return fitter.predict((learner, final.y))[0].values[test, 0]

        self._ranking = self._ranking or Ranking.of(
            judged, loudness, predict, self._seed, by_weight=False
        )
        return self._ranking

    def effect(self, x: Any, t: ArrayLike | None = None) -> Array:
        """The effect of one more unit of treatment, for each row of x.

        Parameters
        ----------
        x : (n, controls)
            The controls, as numbers.
        t : (n,), optional
            The dose, if the learner is ``dose_dependent``.
        """
        controls = self._controls(x)
        if (t is not None) != self._uses_dose:
            raise InputError("Give t if, and only if, the learner has dose_dependent=True.")
        if t is not None:
            controls = np.column_stack([controls, vector("t", t, len(controls))])
        return np.ravel(self.model_final_.predict(controls))

    def score(self, y: ArrayLike, t: ArrayLike, x: Any) -> float:
        """Minus :func:`r_loss` on new rows, so that higher is better.

        Parameters
        ----------
        y : (n,)
            The outcome.
        t : (n,)
            The treatment.
        x : (n, controls)
            The controls, as numbers.
        """
        controls = self._controls(x)
        l_hat, m_hat = (average_prediction(m, controls) for m in (self._l_models, self._m_models))
        return -r_loss(y, t, l_hat, m_hat, self.effect(x, t if self._uses_dose else None))


def _simplest(fitter: CrossFitter, candidates: list[Learner]) -> Learner:
    """The first that the best does not clearly beat. On so noisy a target, luck often wins."""
    if len(candidates) == 1:
        return candidates[0]
    data = fitter.data
    fits = fitter.predict(*((learner, data.y) for learner in candidates))
    errors = [data.y - fit.values[:, 0] for fit in fits]
    best = min(errors, key=lambda own: data.w @ own**2)
    return candidates[[clearly_beats(data, best, own) for own in errors].index(False)]
