"""One model, fitted on one fold."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.identification import is_binary
from augmented_dml._nuisance.estimators import (
    Estimator,
    last_step,
    predict_columns,
    weight_keyword,
)
from augmented_dml._nuisance.learners import Learner
from augmented_dml._nuisance.views import View, views
from augmented_dml.errors import InputError

# How many of its own training rows a model predicts, to show whether it has memorised them.
PROBED_ROWS = 250
TRIAL_ROWS = 1000


class FoldResult(NamedTuple):
    """The test rows' predictions, any model that is kept, and each column's mean absolute error."""

    predicted: Array
    model: Estimator
    training_error: Array
    test_error: Array


def fit_fold(
    learner: Learner,
    index: int,
    data: Data,
    target: Array,
    fold: tuple[Indices, Indices],
    keep: bool,
) -> FoldResult:
    """Fit a fresh copy of the learner to the training rows of ``target``."""
    (train, test), x = fold, data.x
    probed = train[:: len(train) // PROBED_ROWS + 1]
    y = _labels(learner.name, target[train]) if learner.classifies else target[train]
    failures: list[Exception] = []
    for view in views(data.layout, numbers_only=learner.is_ours):
        try:
            if view.on_trial:
                _try_out(learner.for_fold(index), learner.name, view, data, y, train)
            model = _fit(learner.for_fold(index), learner.name, view(x[train]), data, y, train)
            fitted = predict_columns([model], view(x[probed]))
            break
        except InputError:
            raise
        except Exception as error:
            failures.append(error)
    else:
        raise failures[0]
    predicted = predict_columns([model], view(x[test])) if len(test) else target[test]
    if not np.isfinite(predicted).all():
        raise InputError(
            f"Predictions from {learner.label} are not finite. "
            "Scale the controls, or use a learner that converges on these data."
        )

    def miss(rows: Indices, values: Array) -> Array:
        w = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        return w @ np.abs(target[rows] - values) / (w.sum() or 1)

    kept = view.attach(model) if keep else None
    return FoldResult(predicted, kept, miss(probed, fitted), miss(test, predicted))


def _fit(model: Estimator, name: str, x: Any, data: Data, y: Array, rows: Indices) -> Estimator:
    """Fit to ``x`` and ``y``, which are those of ``rows``."""
    if y.shape[1:] == (1,) and _takes_vector(model):
        y = y[:, 0]
    if data.clusters is not None:
        _pass_groups(last_step(model), y, data.clusters[rows, 0])
    keywords = {} if data.weights is None else {weight_keyword(model, name): data.weights[rows]}
    model.fit(x, y, **keywords)
    return model


def _try_out(model: Estimator, name: str, view: View, data: Data, y: Array, train: Indices) -> None:
    """Raise unless the model can fit the view's trial on some training rows."""
    some = np.sort(np.random.default_rng(0).permutation(len(train))[:TRIAL_ROWS])
    x = view.trial(data.x[train[some]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        predict_columns([_fit(model, name, x, data, y[some], train[some])], x)


def _labels(name: str, indicators: Array) -> Any:
    """Class labels from the indicators of all levels but the first."""
    if not is_binary(indicators) or indicators.sum(axis=1).max() > 1:
        raise InputError(
            f"{name} is a classifier, but its target is not coded 0 and 1. Recode a target with "
            "two levels; for any other, use a regressor."
        )
    labels = (indicators @ np.arange(1, indicators.shape[1] + 1)).astype(int)
    if len(np.unique(labels)) <= indicators.shape[1]:
        raise InputError(
            f"A training fold of {name} lacks one of its target's levels: too few rows have it. "
            "Merge rare levels, or use more folds."
        )
    return labels


def _takes_vector(model: Estimator) -> bool:
    """False for learners such as MultiTaskLasso, which insist on a matrix."""
    try:
        return bool(get_tags(last_step(model)).target_tags.single_output)
    except AttributeError:
        return True


def _pass_groups(model: Estimator, y: Array, groups: Indices) -> None:
    """Give the clusters to a learner whose own ``cv`` is a splitter that needs them."""
    splitter: Any = getattr(model, "cv", None)
    routing = getattr(splitter, "get_metadata_routing", None)
    if routing is not None and routing().consumes("split", ["groups"]):
        model.cv = list(splitter.split(y, y, groups))
