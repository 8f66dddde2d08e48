"""Other learners as models of a dose, and of the outcome at any dose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LinearRegression

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._learning.dose import DoseModel
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.estimators import last_step, predict_columns
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.foreign.learners import Learner, OutOfFold
from augmented_dml._learning.foreign.least_squares import features_of
from augmented_dml._learning.foreign.stacking import Stack
from augmented_dml._learning.foreign.views import detach
from augmented_dml._learning.learn import Searcher
from augmented_dml._learning.surface import Surface
from augmented_dml.errors import InputError


def dose_model(searcher: Searcher, m: Sequence[Learner], folds: Folds) -> DoseModel:
    """With the learners' out-of-fold prediction of the mean. Of least squares, the features."""
    if any(learner.classifies for learner in m):
        raise InputError("model_t predicts the dose's mean, so it must be a regressor.")
    data = searcher.data
    fitter = CrossFitter(data, folds, n_jobs=searcher.n_jobs, keep_models=True)
    stack = Stack.of(fitter, m, data.t[:, 0], data.w)
    if features := _Features.of(stack):
        return DoseModel(data, searcher, features(data.x))
    return DoseModel(data, searcher, known=stack.values)


def surface(data: Data, dose: DoseModel, h: Sequence[Learner], folds: Folds) -> Surface:
    """The learners see the controls and then the dose. Of least squares, the features are taken."""
    assert data.layout is not None
    layout = replace(data.layout, names=(*data.layout.names, *(data.treatments or ["dose"])))
    widened = replace(data, x=np.hstack([data.x, data.t]), layout=layout)
    fitter = CrossFitter(widened, folds, n_jobs=dose.searcher.n_jobs, keep_models=True)
    stack = Stack.of(fitter, h, data.y, data.w)
    if features := _Features.of(stack):
        return Surface(data, dose, free=partial(_at_doses, features, data.x))
    held_out = HeldOut([*zip(stack.shares, stack.fits, strict=True)], folds, len(data.y))
    return Surface(data, dose, predictions=partial(_at_doses, held_out, data.x))


class HeldOut:
    """Predicts for some rows, given other inputs, by the models that did not see those rows."""

    def __init__(self, shares: list[tuple[float, OutOfFold]], folds: Folds, n: int) -> None:
        self._shares, self._fold = shares, np.empty(n, int)
        for index, (_, test) in enumerate(folds):
            self._fold[test] = index

    def __call__(self, inputs: Array, rows: Indices | slice) -> Array:
        fold, total = self._fold[rows], np.zeros(len(inputs))
        for share, fit in self._shares:
            for index in np.unique(fold) if share else ():
                own = fold == index
                total[own] += share * predict_columns(fit.fold(index), inputs[own])[:, 0]
        return total


def _at_doses(of_inputs: Callable[..., Array], x: Array, t: Array, rows: Indices | slice) -> Array:
    return of_inputs(np.column_stack([x[rows], t]), rows)


@dataclass(frozen=True)
class _Features:
    """Those of a fitted pipeline that vary, standardised."""

    model: Any
    kept: Any = Ellipsis
    centre: Array | float = 0.0
    scale: Array | float = 1.0

    @classmethod
    def of(cls, stack: Stack) -> "_Features | None":
        """None unless the stack is one least-squares learner."""
        model = stack.fits[0].fold(0)[0]
        if len(stack.fits) > 1 or not isinstance(last_step(detach(model)[1]), LinearRegression):
            return None
        table = cls(model)(stack.fitter.data.x)
        kept = np.flatnonzero(np.ptp(table, axis=0))
        return cls(model, kept, table.mean(axis=0)[kept], table.std(axis=0)[kept])

    def __call__(self, inputs: Array, _: object = None) -> Array:
        view, model = detach(self.model)
        table = features_of(model, view(inputs.copy()))
        table = table.toarray() if sparse.issparse(table) else np.asarray(table, dtype=float)
        return (table[:, self.kept] - self.centre) / self.scale
