"""One model, fitted on one fold."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.identification import is_binary
from augmented_dml._nuisance.estimators import (
    Estimator,
    describe,
    last_step,
    predict_columns,
    weight_keyword,
)
from augmented_dml._nuisance.learners import Learner
from augmented_dml.errors import InputError

# How many of its own training rows a model predicts, to show whether it has memorised them.
PROBED_ROWS = 250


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
    (train, test), x, weights, clusters = fold, data.x, data.weights, data.clusters
    name, model = learner.name, learner.for_fold(index)
    y = _labels(name, target[train]) if learner.classifies else target[train]
    if y.shape[1:] == (1,) and _takes_vector(model):
        y = y[:, 0]
    if clusters is not None:
        _pass_groups(last_step(model), y, clusters[train, 0])
    keywords = {} if weights is None else {weight_keyword(model, name): weights[train]}
    model.fit(x[train], y, **keywords)
    predicted = predict_columns([model], x[test]) if len(test) else target[test]
    if not np.isfinite(predicted).all():
        raise InputError(
            f"Predictions from {name} ({describe(model)}) are not finite. "
            "Scale the controls, or use a learner that converges on these data."
        )

    def error(rows: Indices, values: Array) -> Array:
        w = np.ones(len(rows)) if weights is None else weights[rows]
        return w @ np.abs(target[rows] - values) / (w.sum() or 1)

    probed = train[:: len(train) // PROBED_ROWS + 1]
    training_error = error(probed, predict_columns([model], x[probed]))
    return FoldResult(predicted, model if keep else None, training_error, error(test, predicted))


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
