"""Cross-fitting that goes through joblib and fits nothing twice."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from augmented_dml._core.identification import check_rows, is_binary
from augmented_dml._core.problem import Array, Indices
from augmented_dml._nuisance.estimators import (
    Estimator,
    describe,
    last_step,
    weight_keyword,
    with_coefficients,
)
from augmented_dml._nuisance.fitted import Fitted, Learner, predict_columns
from augmented_dml._nuisance.progress import track
from augmented_dml.errors import InputError

Folds = Sequence[tuple[Indices, Indices]]

# A learner memorises when its mean absolute error on training rows, of which each fold probes
# up to PROBED_ROWS, is below this share of its error out of fold.
MEMORISING = 0.7
PROBED_ROWS = 250


def draw_folds(n: int, n_folds: int, seed: int, clusters: Indices | None = None) -> Folds:
    """Random folds that keep clusters whole. Two ways give n_folds² folds, as in DoubleML."""
    ways = np.arange(n)[:, None] if clusters is None else clusters
    rng = np.random.RandomState(seed)
    masks = [(np.ones(n, bool), np.ones(n, bool))]
    for codes in ways.T:
        units = codes.max() + 1
        if clusters is None:
            check_rows(n, n_folds)
        elif units < n_folds:
            raise InputError(
                f"Too few clusters: got {units} for {n_folds} folds. So few give no reliable "
                "standard error; make the grouping a control instead."
            )
        splits = KFold(n_folds, shuffle=True, random_state=rng).split(np.empty((units, 0)))
        held = [np.isin(codes, test) for _, test in splits]
        masks = [(train & ~h, test & h) for train, test in masks for h in held]
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks if test.any()]


@dataclass
class _Shelf:
    """One learner's finished and pending fits, by the digest of their target."""

    learner: Learner
    done: dict[bytes, Fitted] = field(default_factory=dict)
    pending: dict[bytes, Array] = field(default_factory=dict)


class _FoldResult(NamedTuple):
    predicted: Array
    model: Estimator
    # Each column's mean absolute error.
    training_error: Array
    test_error: Array


class CrossFitter:
    """Predicts targets from fixed controls on fixed folds, and remembers every result.

    Rows in no test fold get NaN; ``rows`` selects the others.
    """

    def __init__(
        self,
        x: Any,
        folds: Folds,
        *,
        weights: Array | None = None,
        clusters: Indices | None = None,
        n_jobs: int | None = None,
        keep_models: bool = False,
    ) -> None:
        self.x, self.folds, self.weights, self.clusters = x, folds, weights, clusters
        self.n_jobs, self.keep_models = n_jobs, keep_models
        tested = np.zeros(x.shape[0], bool)
        for _, test in folds:
            tested[test] = True
        self.rows: Indices | slice = slice(None) if tested.all() else np.flatnonzero(tested)
        self._shelves: list[_Shelf] = []

    def predict(self, *requests: tuple[Learner, Array]) -> list[Fitted]:
        """Cross-fit each learner to its target, (n,) or (n, c), in one parallel batch."""
        tickets = []
        for learner, target in requests:
            shelf, parts = self._shelf(learner), _parts(learner, target)
            shelf.pending.update({key: part for key, part in parts if key not in shelf.done})
            tickets.append((shelf, [key for key, _ in parts]))
        self._run_pending()
        return [Fitted.stack([shelf.done[key] for key in keys]) for shelf, keys in tickets]

    def remember(self, learner: Learner, target: Array, values: Array) -> None:
        """Record predictions that the learner made earlier, so that they are not made again."""
        columns = values.reshape(len(values), -1)
        for j, (key, _) in enumerate(_parts(learner, target)):
            self._shelf(learner).done[key] = Fitted(
                columns if learner.classifies else columns[:, [j]]
            )

    def loss(self, target: Array, values: Array) -> float:
        """The weighted out-of-fold mean squared error, averaged over columns."""
        errors = (target.reshape(len(target), -1) - values.reshape(len(target), -1))[self.rows]
        weights = None if self.weights is None else self.weights[self.rows]
        return float(np.average(errors**2, axis=0, weights=weights).mean())

    def best(self, candidates: Sequence[Learner], target: Array) -> Learner:
        """The candidate with the least out-of-fold loss."""
        if len(candidates) == 1:
            return candidates[0]
        fits = self.predict(*((candidate, target) for candidate in candidates))
        return candidates[int(np.argmin([self.loss(target, fit.values) for fit in fits]))]

    def _shelf(self, learner: Learner) -> _Shelf:
        for shelf in self._shelves:
            if shelf.learner.same_as(learner):
                return shelf
        self._shelves.append(_Shelf(learner))
        return self._shelves[-1]

    def _run_pending(self) -> None:
        jobs: list[tuple[_Shelf, dict[bytes, Array]]] = []
        for shelf in self._shelves:
            pending, shelf.pending = shelf.pending, {}
            if pending and shelf.learner.linear:
                jobs.append((shelf, pending))
            else:
                jobs.extend((shelf, {key: target}) for key, target in pending.items())
        if not jobs:
            return
        tasks = []
        for shelf, targets in jobs:
            target = np.hstack(list(targets.values()))
            for index, fold in enumerate(self.folds):
                tasks.append(
                    delayed(_fit_fold)(
                        shelf.learner.name,
                        shelf.learner.for_fold(index),
                        self.x,
                        target,
                        fold,
                        self.weights,
                        self.clusters,
                        classifies=shelf.learner.classifies,
                        keep=self.keep_models,
                    )
                )
        results = iter(Parallel(n_jobs=self.n_jobs)(track(tasks)))
        for shelf, targets in jobs:
            self._shelve(shelf, list(targets), [next(results) for _ in self.folds])

    def _shelve(self, shelf: _Shelf, keys: list[bytes], results: list[_FoldResult]) -> None:
        values = np.full((self.x.shape[0], results[0].predicted.shape[1]), np.nan)
        for (_, test), result in zip(self.folds, results, strict=True):
            values[test] = result.predicted
        training, testing = np.sum([(r.training_error, r.test_error) for r in results], axis=0)
        memorises = training < MEMORISING * testing
        for j, key in enumerate(keys):
            alone = len(keys) == 1
            models = None
            if self.keep_models:
                models = [[r.model if alone else _output(r.model, j)] for r in results]
            own = slice(None) if alone else slice(j, j + 1)
            shelf.done[key] = Fitted(values[:, own], models, bool(memorises[own].any()))


def _parts(learner: Learner, target: Array) -> list[tuple[bytes, Array]]:
    """What is fitted separately, with its digest: each column, or all for a classifier."""
    matrix = np.asarray(target, dtype=float).reshape(len(target), -1)
    parts = [matrix] if learner.classifies else [matrix[:, [j]] for j in range(matrix.shape[1])]
    return [(hashlib.sha256(np.ascontiguousarray(part).data).digest(), part) for part in parts]


def _output(fitted: Estimator, column: int) -> Estimator:
    """One output of a multi-output linear fit, as a model of its own."""
    last = last_step(fitted)
    intercept = np.broadcast_to(last.intercept_, len(last.coef_))[column]
    return with_coefficients(fitted, last.coef_[column], intercept)


def _fit_fold(
    name: str,
    model: Estimator,
    x: Any,
    target: Array,
    fold: tuple[Indices, Indices],
    weights: Array | None,
    clusters: Indices | None,
    *,
    classifies: bool,
    keep: bool,
) -> _FoldResult:
    train, test = fold
    y = _labels(name, target[train]) if classifies else target[train]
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
    return _FoldResult(predicted, model if keep else None, training_error, error(test, predicted))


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
