"""The first stage that both learners share."""

import copy
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted, validate_data

from augmented_dml._core.identification import check_data, check_treatment_model
from augmented_dml._core.problem import Array, Indices, Problem, cluster_codes
from augmented_dml._fits import read_fit
from augmented_dml._nuisance.crossfit import CrossFitter, Folds, draw_folds
from augmented_dml._nuisance.estimators import Estimator, RandomState, integer_seed, seeded
from augmented_dml._nuisance.fitted import Fitted, Learner, predict_columns
from augmented_dml._nuisance.pool import pool_learners
from augmented_dml._nuisance.progress import progress
from augmented_dml._nuisance.state import all_or_nothing
from augmented_dml.errors import InputError

Self = TypeVar("Self", bound="ResidualLearner")


def vector(name: str, values: ArrayLike, n: int) -> Array:
    """A finite number for each of n rows; a single number stands for all."""
    array = np.array(values, dtype=float)
    if array.size != 1 and array.shape not in ((n,), (n, 1)):
        raise InputError(f"{name} must hold one number for each of {n} rows, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} has missing or infinite values. Remove those rows.")
    return np.full(n, array.item()) if array.size == 1 else array.ravel()


def average_prediction(models: list[list[Estimator]], x: Array) -> Array:
    """The mean prediction of every fold's model."""
    return np.mean([predict_columns(fold, x)[:, 0] for fold in models], axis=0)


class ResidualLearner(BaseEstimator):
    """Cross-fits ℓ̂ and m̂, and hands their residuals to ``_fit_final``."""

    def __init__(
        self,
        model_y: Estimator | None = None,
        model_t: Estimator | None = None,
        model_final: Estimator | None = None,
        cv: Any = 5,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model_y, self.model_t, self.model_final = model_y, model_t, model_final
        self.cv, self.random_state, self.n_jobs = cv, random_state, n_jobs

    def fit(self: Self, y: ArrayLike, t: ArrayLike, x: Any, *, groups: Any = None) -> Self:
        """Fit to an outcome, one treatment and the controls; ``groups`` keeps clusters whole."""
        with all_or_nothing(self), progress("Fitting"):
            self._seed = integer_seed(copy.deepcopy(self.random_state))
            x = self._controls(x, reset=True)
            y, t = vector("y", y, len(x)), vector("t", t, len(x))
            check_data(Problem(y, t[:, None]), x)
            if groups is not None and len(groups) != len(x):
                raise InputError(f"groups must hold one label for each of {len(x)} rows.")
            clusters = None if groups is None else cluster_codes(groups)
            fitter = self._fitter(x, self._folds(x, t, clusters), clusters)
            if not isinstance(fitter.rows, slice):
                raise InputError("cv must test every row once. Use an integer or KFold.")
            l = self._cross_fit(fitter, "model_y", self.model_y, y)
            m = self._cross_fit(fitter, "model_t", self.model_t, t)
            return self._finish(y, t, fitter, l, m)

    @classmethod
    def from_fit(
        cls: type[Self],
        fit: Any,
        *,
        Y: Any = None,
        T: Any = None,
        X: Any = None,
        W: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Start from the residuals and folds of a fitted ``DoubleMLPLR`` or ``LinearDML``.

        A ``LinearDML`` needs its data, as in :func:`augmented_dml.audit`; new controls are then
        X beside W. ``params`` go to the constructor.
        """
        if params.keys() & {"model_y", "model_t", "cv"}:
            raise InputError("from_fit takes model_y, model_t and cv from the fit. Leave them out.")
        self = cls(**params)
        self._seed = integer_seed(copy.deepcopy(self.random_state))
        data = {"Y": Y, "T": T, "X": X, "W": W, "groups": groups}
        analysis, *others = read_fit(fit, data, seed=self._seed, n_jobs=self.n_jobs)
        problem = analysis.problem
        if others or problem.weights is not None:
            raise InputError("from_fit needs a fit with one treatment, one outcome and no weights.")
        x = self._controls(analysis.fitter.x, reset=True)
        fitter = self._fitter(x, analysis.fitter.folds, problem.clusters)
        with progress("Fitting"):
            stage, solution = analysis.sources.estimate(problem, analysis.fitter)
            m_hat = stage.m.values[:, 0]
            l_hat: Array
            if analysis.sources.pool or stage.l is None:
                indirect = problem.interact(stage.m.values) @ solution.theta
                l_hat = solution.g_hat(problem, stage.predictions) + indirect
            else:
                l_hat = stage.l.values[:, 0]

            def with_models(learner: Learner | None, target: Array, values: Array) -> Fitted:
                """The fit's predictions, with models that extend them to new rows."""
                if learner is None or analysis.sources.pool:
                    models = self._cross_fit(fitter, "", None, values).models
                else:
                    models = fitter.predict((learner, target))[0].models
                return Fitted(values[:, None], models)

            y, t = problem.y, problem.t[:, 0]
            l, m = with_models(analysis.l, y, l_hat), with_models(analysis.m, t, m_hat)
            return self._finish(y, t, fitter, l, m)

    def _finish(self: Self, y: Array, t: Array, fitter: CrossFitter, l: Fitted, m: Fitted) -> Self:
        check_treatment_model(t[:, None], m.values)
        assert l.models is not None
        assert m.models is not None
        self._l_models, self._m_models = l.models, m.models
        self.l_hat_, self.m_hat_ = l.values[:, 0], m.values[:, 0]
        self._fit_final(y, t, fitter)
        return self

    def _fit_final(self, y: Array, t: Array, fitter: CrossFitter) -> None:
        raise NotImplementedError

    def _fitter(
        self, x: Array, folds: Folds, clusters: Indices | None, weights: Array | None = None
    ) -> CrossFitter:
        return CrossFitter(
            x, folds, weights=weights, clusters=clusters, n_jobs=self.n_jobs, keep_models=True
        )

    def _folds(self, x: Array, t: Array, clusters: Indices | None) -> Folds:
        if isinstance(self.cv, Integral):
            return draw_folds(len(x), int(self.cv), self._seed, clusters)
        splits = check_cv(self.cv).split(x, t, None if clusters is None else clusters[:, 0])
        return [(np.asarray(train), np.asarray(test)) for train, test in splits]

    def _choose(
        self, fitter: CrossFitter, role: str, model: Estimator | None, target: Array
    ) -> Learner:
        """The user's learner, or else the library's best out of fold."""
        if model is None:
            return fitter.best(pool_learners("auto", self._seed), target)
        if not hasattr(model, "fit") or isinstance(model, type):
            raise InputError(f"{role} must be a scikit-learn estimator or None, not {model!r}.")
        return Learner.of(role, seeded(model, self._seed))

    def _cross_fit(
        self, fitter: CrossFitter, role: str, model: Estimator | None, target: Array
    ) -> Fitted:
        return fitter.predict((self._choose(fitter, role, model, target), target))[0]

    def _check_fitted(self) -> None:
        check_is_fitted(self, "m_hat_")

    def _controls(self, x: Any, *, reset: bool = False) -> Array:
        if not reset:
            self._check_fitted()
        if np.ndim(x) == 1:
            x = np.asarray(x)[:, None]
        if isinstance(x, pd.DataFrame) and len(
            text := x.select_dtypes(exclude=["number", "bool"]).columns
        ):
            raise InputError(
                f"The controls {list(text)} are not numeric. Encode them, as pd.get_dummies does."
            )
        return validate_data(
            self, x, reset=reset, dtype=float, ensure_all_finite="allow-nan", copy=reset
        )
