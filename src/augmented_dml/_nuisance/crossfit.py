"""Cross-fitting that goes through joblib and fits nothing twice."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from augmented_dml._core.data import Array, Data
from augmented_dml._nuisance.estimators import Estimator, last_step, with_coefficients
from augmented_dml._nuisance.folds import Folds, tested_rows
from augmented_dml._nuisance.learners import Learner, OutOfFold, Source
from augmented_dml._nuisance.one_fold import FoldResult, fit_fold
from augmented_dml._tally import track

# A learner memorises when its error on training rows is below this share of that out of fold.
MEMORISING = 0.7

Candidate = TypeVar("Candidate", bound=Source)


@dataclass
class _Shelf:
    """One learner's finished and pending fits, by the digest of their target."""

    learner: Learner
    done: dict[bytes, OutOfFold] = field(default_factory=dict)
    pending: dict[bytes, Array] = field(default_factory=dict)


class CrossFitter:
    """Predicts targets from fixed controls on fixed folds, and remembers every result.

    Rows in no test fold get NaN; ``rows`` selects the others.
    """

    def __init__(
        self, data: Data, folds: Folds, *, n_jobs: int | None = None, keep_models: bool = False
    ) -> None:
        self.data, self.folds, self.n_jobs, self.keep_models = data, folds, n_jobs, keep_models
        self.rows = tested_rows(folds, len(data.y))
        self._shelves: list[_Shelf] = []

    def predict(self, *requests: tuple[Source, Array]) -> list[OutOfFold]:
        """Cross-fit each learner to its target, (n,) or (n, c), in one parallel batch.

        Predictions in the place of a learner are returned as they are.
        """
        tickets = [self._order(*request) for request in requests]
        self._run_pending()
        fits = (OutOfFold.stack([shelf.done[key] for shelf, key in t]) for t in tickets if t)
        return [next(fits) if isinstance(source, Learner) else source for source, _ in requests]

    def remember(self, learner: Learner, target: Array, values: Array) -> None:
        """Record predictions that the learner made earlier, so that they are not made again."""
        columns = values.reshape(len(values), -1)
        for j, (key, _) in enumerate(_parts(learner, target)):
            self._shelf(learner).done[key] = OutOfFold(
                columns if learner.classifies else columns[:, [j]]
            )

    def loss(self, target: Array, values: Array) -> float:
        """The weighted out-of-fold mean squared error, averaged over columns."""
        errors = (target.reshape(len(target), -1) - values.reshape(len(target), -1))[self.rows]
        return float(np.average(errors**2, axis=0, weights=self.data.w[self.rows]).mean())

    def best(self, candidates: Sequence[Candidate], target: Array) -> Candidate:
        """The candidate with the least out-of-fold loss."""
        if len(candidates) == 1:
            return candidates[0]
        fits = self.predict(*((candidate, target) for candidate in candidates))
        return candidates[int(np.argmin([self.loss(target, fit.values) for fit in fits]))]

    def _order(self, source: Source, target: Array) -> list[tuple[_Shelf, bytes]]:
        """Queue what is not fitted yet, and say where each part will be."""
        if not isinstance(source, Learner):
            return []
        if source.by_column:
            pairs = zip(source.by_column, target.T, strict=True)
            return [ticket for pair in pairs for ticket in self._order(*pair)]
        shelf, parts = self._shelf(source), _parts(source, target)
        shelf.pending.update({key: part for key, part in parts if key not in shelf.done})
        return [(shelf, key) for key, _ in parts]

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
        tasks = [
            delayed(fit_fold)(shelf.learner, index, self.data, target, fold, self.keep_models)
            for shelf, targets in jobs
            for target in [np.hstack(list(targets.values()))]
            for index, fold in enumerate(self.folds)
        ]
        results = iter(Parallel(n_jobs=self.n_jobs)(track(tasks)))
        for shelf, targets in jobs:
            self._shelve(shelf, list(targets), [next(results) for _ in self.folds])

    def _shelve(self, shelf: _Shelf, keys: list[bytes], results: list[FoldResult]) -> None:
        values = np.full((len(self.data.y), results[0].predicted.shape[1]), np.nan)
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
            shelf.done[key] = OutOfFold(values[:, own], models, bool(memorises[own].any()))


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
