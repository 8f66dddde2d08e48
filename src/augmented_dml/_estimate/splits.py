"""How an estimate is fitted: to all rows at once, or on the folds of several splits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from augmented_dml._core.averages import Estimand, Scope
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.scores import ADML
from augmented_dml._estimands.coefficient import check_design, fit_model
from augmented_dml._estimands.doses import DoseFit
from augmented_dml._estimands.means import AverageFit
from augmented_dml._estimands.protocol import Coefficient, Fitted
from augmented_dml._estimands.repeat import split_cap
from augmented_dml._estimands.smoothed import LeastSquaresFit, SmoothedFit
from augmented_dml._estimands.specification import Specification
from augmented_dml._estimate.models import average_learners, choose_learners, shared_name
from augmented_dml._learning.arms import LinearArms, SmoothedArms
from augmented_dml._learning.dose import DoseModel
from augmented_dml._learning.foreign import doses as foreign
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.estimators import draw_seed
from augmented_dml._learning.foreign.folds import (
    N_FOLDS,
    Folds,
    checked_folds,
    draw_stratified,
    keeps_whole,
)
from augmented_dml._learning.foreign.learners import Learners
from augmented_dml._learning.learn import SEARCH, Searcher
from augmented_dml._learning.surface import Surface
from augmented_dml._tables.experiment import ExperimentColumns
from augmented_dml._tables.order import canonical_order
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import InputError


@dataclass(frozen=True)
class Splits:
    """The options of ``estimate`` that say how it is fitted."""

    model_y: Any
    model_t: Any
    folds: Any
    count: Any
    seed: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        folds, count = self.folds, self.count
        is_count = isinstance(folds, Integral) and int(folds) >= 2
        if not (folds is None or is_count or self.are_given):
            raise InputError(
                "folds must be a whole number from 2, or a list of (train, test) rows, not "
                f"{folds!r}."
            )
        if count is not None and not (isinstance(count, Integral) and int(count) >= 1):
            raise InputError(f"splits must be None or a whole number from 1, not {count!r}.")
        if self.are_given and count not in (None, 1):
            raise InputError(
                "A list of folds is one split. Leave out splits, or give folds a number."
            )

    @property
    def are_given(self) -> bool:
        """Whether the folds are the user's."""
        return isinstance(self.folds, list)

    @property
    def _without_folds(self) -> str | None:
        """The name of both models, if they need no folds and none were asked for."""
        if self.folds is not None or self.count is not None:
            return None
        name = shared_name(self.model_y, self.model_t)
        return name if name in ("auto", "linear") else None

    @property
    def is_least_squares(self) -> bool:
        """Whether both models are linear, and fitted to all rows."""
        return self._without_folds == "linear"

    def prepare(self, columns: ExperimentColumns) -> None:
        """Give the rows an order that is not the table's, unless folds number them."""
        if self.are_given and columns.counts is not None:
            raise InputError("A list of folds cannot split a row's frequency. Give folds a number.")
        if not self._without_folds:
            columns.repeat_rows("Cross-fitting needs")
        if not self.are_given:
            columns.keep(canonical_order(columns))

    def coefficients(self, columns: Columns, data: Data) -> Iterator[Coefficient]:
        """The partially linear fits."""
        role = "model_t" if data.z is None else "model_z"
        targets = [name for name, _ in columns.instruments] or columns.named.treatments

        def plan(seed: int, folds: Folds) -> Specification:
            learners = choose_learners(self.model_y, self.model_t, targets, seed, role)
            return Specification(ADML, learners, folds, seed=seed)

        if name := self._without_folds:
            check_design(data, is_linear=name == "linear")
            kind = LeastSquaresFit if name == "linear" else SmoothedFit
            yield kind.of(data, plan(self.seed, []), self.n_jobs)
            return
        for seed, folds in self.draws(columns, data):
            yield fit_model(data, plan(seed, folds), n_jobs=self.n_jobs)

    def averages(
        self, data: Data, draws: Iterable[tuple[int, Folds]], estimand: Estimand, scope: Scope
    ) -> Iterator[AverageFit]:
        """The fits of an average effect."""
        if name := self._without_folds:
            kind = LinearArms if name == "linear" else SmoothedArms
            yield AverageFit(scope, kind.of(data, estimand, self.seed, self.n_jobs))
            return
        first, target = None, data.treatments[0]
        for seed, folds in draws:
            m, g = average_learners(self.model_y, self.model_t, target, seed)
            stage = CrossFittedArms.of(
                data, estimand, m, [g] * len(data.arms), folds, seed, self.n_jobs
            )
            yield (fit := AverageFit(scope, stage, first))
            first = first or fit

    def doses(self, data: Data, draws: Iterable[tuple[int, Folds]]) -> Iterator[DoseFit]:
        """The fits of a dose. Neither "auto" nor "linear" is cross-fitted unasked."""
        name_y, name_t = (shared_name(model, model) for model in (self.model_y, self.model_t))
        if self.folds is not None or self.count is not None:
            name_y = name_t = None
        words = {"auto": SEARCH, "linear": "linear"}
        for seed, folds in [(self.seed, [])] if {name_y, name_t} <= words.keys() else draws:
            searcher = Searcher(data, seed, self.n_jobs)
            models = self.model_y, self.model_t, data.treatments[0], seed
            m, h = average_learners(*models, chances=False)
            dose = DoseModel(data, searcher, searcher.x if name_t == "linear" else None)
            dose = dose if name_t in words else foreign.dose_model(searcher, m, folds)
            surface = partial(foreign.surface, dose=dose, h=h, folds=folds)
            if name_y in words:
                free = partial(_controls, searcher.x) if name_y == "linear" else None
                surface = partial(Surface, dose=dose, free=free)
            of_y, of_t = Learners(m, (), h).described
            described = words.get(str(name_y), of_y), words.get(str(name_t), of_t)
            yield DoseFit(data, dose, surface, described, folds)

    def first_draw(self, fit: Fitted, data: Data) -> Iterator[tuple[int, Folds]]:
        """For another question of the same data. It is drawn only if it is needed."""
        yield self.seed, folds_of(fit, data, self.seed)

    def draws(self, columns: Columns, data: Data) -> Iterator[tuple[int, Folds]]:
        """Each split's seed for its learners, and its folds."""
        rng = np.random.RandomState(self.seed)
        if self.are_given:
            yield draw_seed(rng), _on_kept_rows(self.folds, columns, data)
            return
        n_folds = int(self.folds or N_FOLDS)
        for _ in range(self.count or split_cap(len(data.y))):
            yield draw_seed(rng), draw_stratified(data.t, n_folds, draw_seed(rng), data.clusters)


def _on_kept_rows(given: Folds, columns: Columns, data: Data) -> Folds:
    """A user's folds, whose positions count the table's rows, among the rows that were kept."""
    position = np.full(columns.table_rows, -1)
    position[columns.rows] = np.arange(len(columns.rows))
    pairs = ((position[a], position[b]) for a, b in checked_folds(given, len(position), "folds"))
    folds = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    if sum(len(test) for _, test in folds) < len(columns.rows):
        raise InputError("folds must test every row once. Use KFold, or give folds a number.")
    if not keeps_whole(folds, data.clusters):
        raise InputError("folds splits a cluster. Use GroupKFold, or give folds a number.")
    return folds


def _controls(x: Array, _: Array, rows: Indices | slice) -> Array:
    return x[rows]


def folds_of(fit: Fitted, data: Data, seed: int) -> Folds:
    """Those of a fit, or new ones if it has none."""
    count = min([N_FOLDS, *data.cluster_counts])
    return fit.folds or draw_stratified(data.t, count, seed, data.clusters)
