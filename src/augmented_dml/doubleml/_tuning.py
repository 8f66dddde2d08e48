"""DoubleML's two tuners, with weights, and with g tuned on Y − θ̂T for our own θ̂."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from doubleml import DoubleMLPLR
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags

from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Indices, Problem
from augmented_dml._nuisance.crossfit import CrossFitter, Folds, draw_folds
from augmented_dml._nuisance.estimators import Estimator, draw_seed, seeded, weight_keyword
from augmented_dml._nuisance.fitted import Learner
from augmented_dml._nuisance.state import drawing_from
from augmented_dml._nuisance.twins import as_regressor
from augmented_dml.doubleml import _host, _sources

# Tunes one named learner on a target; returns the host's result and the best parameters.
Tuner = Callable[[str, Estimator, Array], tuple[Any, Any]]


class _Weighted(BaseEstimator):
    """Carries weights through the host's tuners, which have none, as the last column of X."""

    def __init__(self, learner: Estimator, role: str) -> None:
        self.learner, self.role = learner, role

    def set_params(self, **params: Any) -> "_Weighted":
        self.learner.set_params(**params)
        return self

    def fit(self, X: Array, y: Array) -> "_Weighted":
        keywords = {weight_keyword(self.learner, self.role): X[:, -1]}
        self.learner_ = clone(self.learner).fit(X[:, :-1], y, **keywords)
        return self

    def predict(self, X: Array) -> Array:
        return self.learner_.predict(X[:, :-1])

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.learner)


class _WeightedScorer:
    def __init__(self, scoring: Any) -> None:
        self.scoring = scoring

    def __call__(self, model: _Weighted, X: Array, y: Array) -> float:
        scorer = check_scoring(model.learner_, self.scoring)
        return scorer(model.learner_, X[:, :-1], y, sample_weight=X[:, -1])


def grid_tuner(
    x: Array,
    weights: Array | None,
    training_rows: list[Indices],
    grids: dict[str, Any],
    scoring: dict[str, Any],
    settings: tuple[Any, ...],
) -> Tuner:
    """The host's grid or randomised search, run on each set of training rows."""

    def tune(name: str, learner: Estimator, target: Array) -> tuple[Any, Any]:
        table, scorer = x, scoring.get(name)
        if weights is not None:
            table, scorer = np.column_stack([x, weights]), _WeightedScorer(scorer)
            learner = _Weighted(learner, name)
        searches = _host.tune_on_grid(
            target, table, training_rows, learner, grids[name], scorer, *settings
        )
        if weights is not None:
            for search in searches:
                search.best_estimator_ = search.best_estimator_.learner_
        return searches, [search.best_params_ for search in searches]

    return tune


def optuna_tuner(
    x: Array,
    weights: Array | None,
    spaces: dict[str, Any],
    scoring: dict[str, Any],
    cv: Any,
    settings: dict[str, Any] | None,
) -> Tuner:
    """The host's Optuna search."""

    def tune(name: str, learner: Estimator, target: Array) -> tuple[Any, Any]:
        weighted = weights is not None and spaces[name] is not None
        table = x
        scorer: Any = scoring.get(name)
        if weighted:
            assert weights is not None
            scorer = _WeightedScorer(_host.resolve_optuna_scoring(scorer, learner, name)[0])
            table, learner = np.column_stack([x, weights]), _Weighted(learner, name)
        result = _host.tune_with_optuna(
            target, table, learner, spaces[name], scorer, cv, settings, name, name
        )
        if weighted:
            best = result.best_estimator.learner
            result = replace(result, best_estimator=best, scoring_method=scorer.scoring)
        return result, [result.best_params]

    return tune


class TunedPLR(DoubleMLPLR):
    """The tuning half of ``AugmentedPLR``, which sets these attributes."""

    _method: Method
    _delegates: bool
    _g_is_l: bool
    _weights: Array | None
    _generator: np.random.RandomState | None

    def tune(self, param_grids: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """The host's grid search. An ``ml_g`` that was not given follows ``ml_l`` by default."""
        if isinstance(param_grids, dict) and not self._delegates:
            param_grids = {"ml_g": None, **param_grids}
        with _host.keeping_treatment(self._dml_data), drawing_from(self._generator):
            return super().tune(param_grids, *args, **kwargs)

    def tune_ml_models(self, ml_param_space: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """The host's Optuna search. An ``ml_g`` that was not given follows ``ml_l`` by default."""
        with _host.keeping_treatment(self._dml_data), drawing_from(self._generator):
            return super().tune_ml_models(ml_param_space, *args, **kwargs)

    def _nuisance_tuning(
        self, smpls: Folds, param_grids: dict[str, Any], scoring_methods: Any, *settings: Any
    ) -> dict[str, Any]:
        if self._delegates:
            return super()._nuisance_tuning(smpls, param_grids, scoring_methods, *settings)
        x = _host.arrays(self._dml_data)[0]
        rows = [train for train, _ in smpls]
        tuner = grid_tuner(x, self._weights, rows, param_grids, scoring_methods or {}, settings)
        tuned = self._tune_with(tuner, tune_g=param_grids["ml_g"] is not None)
        return {
            "params": {name: params for name, (_, params) in tuned.items()},
            "tune_res": {f"{name[-1]}_tune": result for name, (result, _) in tuned.items()},
        }

    def _nuisance_tuning_optuna(
        self, optuna_params: dict[str, Any], scoring_methods: Any, cv: Any, optuna_settings: Any
    ) -> dict[str, Any]:
        if self._delegates:
            return super()._nuisance_tuning_optuna(
                optuna_params, scoring_methods, cv, optuna_settings
            )
        x = _host.arrays(self._dml_data)[0]
        tuner = optuna_tuner(
            x, self._weights, optuna_params, scoring_methods or {}, cv, optuna_settings
        )
        tuned = self._tune_with(tuner, tune_g=optuna_params.get("ml_g") is not None)
        return {name: result for name, (result, _) in tuned.items()}

    def _tune_with(self, tuner: Tuner, *, tune_g: bool) -> dict[str, tuple[Any, Any]]:
        """Tune ℓ and m, and then g on Y − θ̂D, where θ̂ comes from this score and those two."""
        x, y, t = _host.arrays(self._dml_data)
        seed = draw_seed(None)
        learners = {name: seeded(learner, seed) for name, learner in self._learner.items()}
        tuned = {
            "ml_l": tuner("ml_l", learners["ml_l"], y),
            "ml_m": tuner("ml_m", learners["ml_m"], t[:, 0]),
        }
        if not (tune_g and self._method.fits_g):
            return tuned
        best = {
            name: seeded(clone(learners[name]).set_params(**params[0]), seed)
            for name, (_, params) in tuned.items()
        }
        best["ml_g"] = as_regressor(best["ml_l"]) if self._g_is_l else learners["ml_g"]
        method = Method.PARTIALLING_OUT if self._method is Method.IV_ONE_STEP else self._method
        named: Any = {name: Learner.of(name, estimator) for name, estimator in best.items()}
        problem = Problem(y, t, weights=self._weights)
        clusters = _host.clusters_of(self._dml_data)
        n_folds = self._n_folds_per_cluster if self._is_cluster_data else self.n_folds
        folds = draw_folds(self.n_obs, max(n_folds, 2), seed, clusters)
        fitter = CrossFitter(x, folds, weights=self._weights, clusters=clusters)
        theta = _sources.gather(method, named, {}, []).estimate(problem, fitter)[1].theta
        return {**tuned, "ml_g": tuner("ml_g", best["ml_g"], y - t @ theta)}
