"""Cross-fitting that goes through joblib and fits nothing twice."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from augmented_dml._core.data import Array, Data
from augmented_dml._learning.foreign.ability import Ability, ability
from augmented_dml._learning.foreign.estimators import Estimator, last_step, with_coefficients
from augmented_dml._learning.foreign.folds import Folds, tested_rows
from augmented_dml._learning.foreign.learners import Learner, OutOfFold, Source
from augmented_dml._learning.foreign.one_fold import fit_fold
from augmented_dml._learning.foreign.rounds import fit_in_rounds
from augmented_dml._tally import track
from augmented_dml.errors import InputError

Candidate = TypeVar("Candidate", bound=Source)


@dataclass
class _Shelf:
    """One learner's finished and pending fits, by the digest of their target."""

    learner: Learner
    done: dict[bytes, OutOfFold] = field(default_factory=dict)
    pending: dict[bytes, Array] = field(default_factory=dict)
    ability: Ability | None = None


class CrossFitter:
    """Predicts targets from fixed controls on fixed folds, and remembers every result.

    Rows in no test fold get NaN; ``rows`` selects the others. Losses count the rows that are
    ``judged``, by default all.
    """

    def __init__(
        self,
        data: Data,
        folds: Folds,
        *,
        n_jobs: int | None = None,
        keep_models: bool = False,
        judged: Any = None,
    ) -> None:
        self._judge = data if judged is None else replace(data, weights=data.w * judged)
        self.data, self.folds, self.n_jobs, self.keep_models = data, folds, n_jobs, keep_models
        self.rows = tested_rows(folds, len(data.y))
        if data.absorbed is not None and not isinstance(self.rows, slice):
            raise InputError(
                "Fixed effects need folds that test every row. Give a number of folds."
            )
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
        gaps = target.reshape(len(target), -1) - values.reshape(len(target), -1)
        errors = self.data.within(gaps)[self.rows]
        return float(np.average(errors**2, axis=0, weights=self._judge.w[self.rows]).mean())

    def best(self, candidates: Sequence[Candidate], target: Array) -> Candidate:
        """The candidate with the least out-of-fold loss."""
        if len(candidates) == 1:
            return candidates[0]
        fits = self.predict(*((candidate, target) for candidate in candidates))
        return candidates[int(np.argmin([self.loss(target, fit.values) for fit in fits]))]

    def on(self, folds: Folds) -> "CrossFitter":
        """A cross-fitter for other folds, which keeps no user's models."""
        return CrossFitter(self.data, folds, n_jobs=self.n_jobs)

    def among(self, inside: Any) -> "CrossFitter":
        """A cross-fitter that trains and is judged on some rows alone, and predicts every row."""
        folds = [(train[inside[train]], test) for train, test in self.folds]
        return CrossFitter(self.data, folds, n_jobs=self.n_jobs, keep_models=True, judged=inside)

    def ability(self, learner: Learner) -> Ability:
        """Whether the learner can learn g."""
        if learner.is_ours or learner.linear:
            return "learns"
        shelf = self._shelf(learner)
        if shelf.ability is None:
            trial = delayed(ability)(learner, self.data, self.folds[0][0])
            (shelf.ability,) = Parallel(n_jobs=self.n_jobs)([trial])
        assert shelf.ability is not None
        return shelf.ability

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
        if self.data.absorbed is not None:
            for shelf, targets in (job for job in jobs if self._needs_rounds(job[0].learner)):
                ((key, target),) = targets.items()
                shelf.done[key] = fit_in_rounds(partial(self._one_round, shelf), self.data, target)
            jobs = [job for job in jobs if not self._needs_rounds(job[0].learner)]
        fits = self._cross_fit([(s.learner, np.hstack([*each.values()])) for s, each in jobs])
        for (shelf, targets), fit in zip(jobs, fits, strict=True):
            for j, key in enumerate(targets):
                shelf.done[key] = fit if len(targets) == 1 else _output(fit, j)

    def _needs_rounds(self, learner: Learner) -> bool:
        """One that cannot learn a signed target, such as a classifier, ignores fixed effects."""
        takes_them = learner.linear_in_features or learner.in_library
        return not takes_them and self.ability(learner) == "learns"

    def _one_round(self, shelf: _Shelf, target: Array) -> OutOfFold:
        return self._cross_fit([(shelf.learner, target)])[0]

    def _cross_fit(self, jobs: list[tuple[Learner, Array]]) -> list[OutOfFold]:
        tasks = [
            delayed(fit_fold)(learner, index, self.data, target, fold, self._keeps(learner))
            for learner, target in jobs
            for index, fold in enumerate(self.folds)
        ]
        results, fits = iter(Parallel(n_jobs=self.n_jobs)(track(tasks)) if tasks else ()), []
        for learner, target in jobs:
            values, models = np.full(target.shape, np.nan), []
            for _, test in self.folds:
                values[test], model = next(results)
                models.append([model])
            fits.append(OutOfFold(values, models if self._keeps(learner) else None))
        return fits

    def _keeps(self, learner: Learner) -> bool:
        """The library's models are small, and are needed in order to freeze them."""
        return self.keep_models or learner.in_library


def _parts(learner: Learner, target: Array) -> list[tuple[bytes, Array]]:
    """What is fitted separately, with its digest: each column, or all for a classifier."""
    matrix = np.asarray(target, dtype=float).reshape(len(target), -1)
    parts = [matrix] if learner.classifies else [matrix[:, [j]] for j in range(matrix.shape[1])]
    return [(hashlib.sha256(np.ascontiguousarray(part).data).digest(), part) for part in parts]


def _output(fit: OutOfFold, column: int) -> OutOfFold:
    """One output of a multi-output linear fit, with models of its own."""

    def alone(model: Estimator) -> Estimator:
        last = last_step(model)
        intercept = np.broadcast_to(last.intercept_, len(last.coef_))[column]
        return with_coefficients(model, last.coef_[column], intercept)

    models = fit.models and [[alone(model)] for (model,) in fit.models]
    return OutOfFold(fit.values[:, [column]], models)
