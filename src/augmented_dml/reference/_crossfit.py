"""Out-of-fold predictions, with and without fixed effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from augmented_dml.errors import InputError
from augmented_dml.reference._algebra import (
    Array,
)

# fit(x, target), or fit(x, target, weights) if there are weights, returns a function of new x.
Fit = Callable[..., Callable[[Array], Array]]
Folds = Sequence[tuple[Any, Any]]


@dataclass(frozen=True)
class OnFeatures:
    """A learner that is least squares, penalised or not, on ``features`` of x.

    ``features(x)`` returns the function that makes them, and ``fit`` is the regression.
    """

    features: Callable[[Array], Callable[[Array], Array]]
    fit: Fit

    def __call__(self, x: Array, target: Array, *weights: Array) -> Callable[[Array], Array]:
        make = self.features(x)
        predict = self.fit(make(x), target, *weights)
        return lambda new: predict(make(new))


def cross_fit(
    fit: Fit, x: Array, target: Array, folds: Folds, weights: Array | None = None
) -> Array:
    """Predict each column of ``target`` on each test fold, from that fold's training rows.

    Parameters
    ----------
    fit : callable
        ``fit(x, target)``, or with weights ``fit(x, target, weights)``, returns a function
        of new x.
    x : (n, controls)
        The controls.
    target : (n,) or (n, columns)
        What to predict.
    folds : list of (train, test)
        Row positions.
    weights : (n,), optional
        Sampling weights.
    """
    columns = target.reshape(len(target), -1)
    predictions = np.full(columns.shape, np.nan)
    for train, test in folds:
        extra = () if weights is None else (weights[train],)
        for j in range(columns.shape[1]):
            predictions[test, j] = fit(x[train], columns[train, j], *extra)(x[test])
    if not np.isfinite(predictions).all():
        raise InputError("Some predictions are not finite, or some rows are in no test fold.")
    return predictions.reshape(target.shape)


def within(values: Array, dummies: Array, weights: Array) -> Array:
    """W·values: the residual of weighted least squares on the fixed effects' dummies.

    Parameters
    ----------
    values : (n,) or (n, columns)
        What to transform.
    dummies : (n, levels)
        An indicator of each level of each fixed effect.
    weights : (n,)
        Sampling weights, or ones.
    """
    root, columns = np.sqrt(weights)[:, None], values.reshape(len(values), -1)
    left = columns - dummies @ np.linalg.lstsq(dummies * root, columns * root, rcond=1e-10)[0]
    left[:, np.linalg.norm(left, axis=0) <= 1e-10 * np.linalg.norm(columns, axis=0)] = 0
    return left.reshape(values.shape)


def cross_fit_within(
    fit: Fit, x: Array, target: Array, folds: Folds, dummies: Array, weights: Array | None = None
) -> Array:
    """As :func:`cross_fit`, for a target that is f(x) plus fixed effects plus noise.

    :class:`OnFeatures` is fitted to W·features and W·target. Any other learner is fitted in
    rounds to f + W(target − f), where f is the earlier rounds' best combination, until a round
    lowers the within loss by under 0.5%.

    Parameters
    ----------
    fit : callable
        ``fit(x, target)``, or with weights ``fit(x, target, weights)``, returns a function
        of new x.
    x : (n, controls)
        The controls.
    target : (n,) or (n, columns)
        What to predict.
    folds : list of (train, test)
        Row positions.
    dummies : (n, levels)
        An indicator of each level of each fixed effect.
    weights : (n,), optional
        Sampling weights.
    """
    if target.ndim == 2:
        return np.column_stack(
            [cross_fit_within(fit, x, v, folds, dummies, weights) for v in target.T]
        )
    w = np.ones(len(target)) if weights is None else weights
    last: Array = np.zeros(len(target))
    if isinstance(fit, OnFeatures):
        for train, test in folds:
            make, extra = fit.features(x[train]), () if weights is None else (w[train],)
            both = (within(v, dummies, w)[train] for v in (make(x), target))
            predict = fit.fit(*both, *extra)
            level = np.average(target[train] - predict(make(x[train])), weights=w[train])
            last[test] = predict(make(x[test])) + level
        return last
    rounds, root, f = np.empty((len(target), 0)), np.sqrt(w), np.zeros(len(target))
    for _ in range(10):
        left = within(target - f, dummies, w)
        last = cross_fit(fit, x, f + left + np.average(target - f, weights=w), folds, weights)
        rounds = np.column_stack([rounds, last])
        design = within(rounds, dummies, w) * root[:, None]
        f = rounds @ np.linalg.lstsq(design, within(target, dummies, w) * root, rcond=None)[0]
        if w @ within(target - f, dummies, w) ** 2 >= 0.995 * w @ left**2:
            break
    return last
