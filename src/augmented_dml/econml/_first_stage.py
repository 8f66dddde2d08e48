"""One cross-fitting pass, returned in the form that EconML averages, caches and scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Indices, Predictions, Problem
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.estimators import SEARCHES, Estimator, predicts_classes
from augmented_dml._nuisance.fitted import Learner, predict_columns
from augmented_dml._nuisance.pool import hold_contest
from augmented_dml._nuisance.sources import Sources
from augmented_dml._nuisance.stages import FoldModels, PoolMember, Stage
from augmented_dml.econml import _host


class Nuisances(NamedTuple):
    """Arrays with a row for each observation; baselines, slopes and echoes are by outcome."""

    y: Array
    t: Array
    m_hat: Array
    baselines: Array
    slopes: Array
    rivals: Array
    echoes: Array

    @classmethod
    def of(cls, y: Array, t: Array, by_outcome: Sequence[Predictions]) -> "Nuisances":
        """Pack each outcome's predictions."""
        baselines = np.stack([p.baseline for p in by_outcome], axis=1)
        slopes = np.stack([p.slopes for p in by_outcome], axis=1)
        echoes = np.stack([0 * p.slopes if p.echo is None else p.echo for p in by_outcome], axis=1)
        return cls(y, t, by_outcome[0].m_hat, baselines, slopes, by_outcome[0].rivals, echoes)

    def unpack(self, outcome: int, basis: Array | None) -> tuple[Problem, Predictions]:
        """One outcome's data and predictions."""
        n = len(self.y)
        problem = Problem(self.y.reshape(n, -1)[:, outcome], self.t, basis)
        own = self.baselines[:, outcome], self.slopes[:, outcome]
        echo = self.echoes[:, outcome]
        return problem, Predictions(self.m_hat, *own, self.rivals, echo if echo.any() else None)


@dataclass(frozen=True)
class Candidates:
    """The learners to choose from for each role, and the pool."""

    m: list[Learner]
    l: list[Learner]
    g: list[Learner]
    pool: list[Learner]

    def choose(self, method: Method, problem: Problem, fitter: CrossFitter) -> Sources:
        """Choose each learner on its own target, for one outcome."""
        m, l = fitter.best(self.m, problem.t), fitter.best(self.l, problem.y)
        if self.pool:
            return Sources(method, m, l, None, [*self.g, *self.m, *self.pool])
        if len(self.g) <= 1:
            return Sources(method, m, l, self.g[0] if self.g else None)
        start = Sources(Method.PARTIALLING_OUT, m, l, None).fit(problem, fitter)
        return Sources(method, m, l, self.g[hold_contest(problem, fitter, self.g, start).winner])


@dataclass(frozen=True)
class Columns:
    """One fitted model for each column of a target."""

    estimators_: list[Estimator]

    def predict(self, X: Any) -> Array:
        """The columns side by side."""
        return predict_columns(self.estimators_, X)

    def score(self, X: Any, y: Array, sample_weight: Array | None = None) -> float:
        """R², averaged over the columns."""
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class _Chosen:
    """Fitted models, in the place of the host's model selector."""

    def __init__(self, models: list[Estimator], columns: Indices) -> None:
        models = [m.best_estimator_ if isinstance(m, SEARCHES) else m for m in models]
        model: Any = models[0] if len(models) == 1 else Columns(models)
        self.best_model = _host.FirstStageWrapper(model, predicts_classes(model))
        self.columns = columns

    def score(self, X: Any, W: Any, target: Any, **options: Any) -> Any:
        table = np.asarray(target, dtype=float).reshape(len(target), -1)[:, self.columns]
        return self.best_model.score(X, W, table, **options)


class FoldStage(_host.ModelNuisance):
    """One fold's fitted models, as ``models_nuisance_`` holds them."""

    def __init__(self, stages: Sequence[Stage], fold: int, t_columns: Indices) -> None:
        of_y = [model for stage in stages if stage.l is not None for model in stage.l.fold(fold)]
        of_t = _Chosen(stages[0].own_m.fold(fold), t_columns)
        super().__init__(_Chosen(of_y, np.arange(len(of_y))), of_t)
        self.by_outcome: list[FoldModels] = [stage.fold(fold) for stage in stages]

    def predict(self, Y: Any, T: Any, X: Any = None, W: Any = None, **_: Any) -> Nuisances:
        """The nuisances of new rows."""
        x = _host.controls(X, W, len(Y))
        t = np.reshape(T, (len(Y), -1))[:, self._model_t.columns]
        return Nuisances.of(Y, t, [models.predict(x) for models in self.by_outcome])


@dataclass(frozen=True)
class Pass:
    """The result of cross-fitting once."""

    nuisances: Nuisances
    models: list[FoldStage]
    scores: tuple[list[Any], list[Any]]
    members: list[list[PoolMember]]


def cross_fit(
    method: Method,
    learners: Candidates,
    y: Array,
    t: Array,
    t_kept: Indices,
    template: Problem,
    fitter: CrossFitter,
) -> Pass:
    """Fit every outcome on shared folds; ``template`` holds all but the outcome."""
    problems = [replace(template, y=outcome) for outcome in y.reshape(len(y), -1).T]
    stages = [learners.choose(method, each, fitter).fit(each, fitter) for each in problems]
    models = [FoldStage(stages, fold, t_kept) for fold in range(len(fitter.folds))]
    scores = []
    for model, (_, test) in zip(models, fitter.folds, strict=True):
        weights = None if fitter.weights is None else fitter.weights[test]
        scores.append(model.score(y[test], t[test], W=fitter.x[test], sample_weight=weights))
    return Pass(
        Nuisances.of(y, template.t, [stage.predictions for stage in stages]),
        models,
        ([of_y for of_y, _ in scores], [of_t for _, of_t in scores]),
        [stage.members for stage in stages],
    )
