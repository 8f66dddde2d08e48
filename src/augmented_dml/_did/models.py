"""Which models compare a cohort with its comparisons, and what they give."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from augmented_dml._core.allowance import learning_bias
from augmented_dml._core.averages import AIPW, Arms
from augmented_dml._core.data import Array, Data
from augmented_dml._core.effects import Effects
from augmented_dml._core.identification import MIN_ROWS
from augmented_dml._core.missed import notes_on
from augmented_dml._estimands.differences import Cell, Comparison, Contrast
from augmented_dml._estimands.means import ArmModels
from augmented_dml._estimate.models import average_learners, shared_name
from augmented_dml._learning.arms import LinearArms, SmoothedArms
from augmented_dml._learning.chances import LinearChances
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.folds import N_FOLDS, draw_stratified
from augmented_dml.errors import InputError

# A model that was named needs so many rows on either side for each coefficient.
_ROWS_PER_TERM = 5
_TRIMMED = 0.995


# Sees each comparison's models, and may put others in their place.
Watch = Callable[[ArmModels, Comparison], ArmModels]


class _Published(LinearChances):
    """Sant'Anna and Zhao's (2020), in which a comparison that is all but treated has no weight."""

    @cached_property
    def bounded(self) -> Array:
        """The chances as the weights have them."""
        return np.where(self.values[1] < _TRIMMED, self.values, np.array([[1], [0]]))


@dataclass
class Models:
    """Fits one cell after another, and keeps what a reader should know of them.

    ``labels`` are the periods'. The sets hold cohorts' codes.
    """

    model_y: Any
    model_t: Any
    extrapolate: bool
    seed: int
    n_jobs: int | None
    labels: list[Any]
    watch: Watch | None = None
    described: tuple[str, str] | None = None
    searched: set[int] = field(default_factory=set)
    unadjusted: set[int] = field(default_factory=set)
    extrapolated: set[int] = field(default_factory=set)
    trimmed: set[int] = field(default_factory=set)
    corrected: set[int] = field(default_factory=set)
    _last: ArmModels | None = None

    def __post_init__(self) -> None:
        self._learners = average_learners(self.model_y, self.model_t, "cohort", self.seed)

    def __call__(self, comparison: Comparison) -> Contrast:
        data, cell, _ = comparison
        if data.x is None or len(data.y) < MIN_ROWS:
            self.unadjusted |= set() if data.x is None else {cell.cohort}
            return _unadjusted(data)
        try:
            last = self._last
            stage = last.on(data.y) if last and last.data.t is data.t else self._stage(data, cell)
            self._last = stage
            stage = self.watch(stage, comparison) if self.watch else stage
            aipw = AIPW("att", data, stage.arms)
        except InputError as error:
            cohort, period = (self.labels[code] for code in cell[:2])
            raise InputError(f"For the cohort of {cohort}, in {period}: {error}") from error
        curve = [AIPW("att", data, arms).theta for arms in stage.learning_curve()]
        if notes_on(stage.arms.missed):
            self.corrected.add(cell.cohort)
        effect = aipw.solve(stage.carried(aipw))
        # Cells' biases add up in a mean as far as their corrections point the same way.
        bias = np.copysign(effect.allowed, aipw.correction)
        if curve:
            bias = learning_bias(curve[0], curve[1:])
        return _contrast(effect, stage.arms.held_out.residual(data), float(bias[0]))

    def _stage(self, data: Data, cell: Cell) -> ArmModels:
        name, fewest = shared_name(self.model_y, self.model_t), data.arms.sum(axis=1).min()
        if name != "auto" and fewest < _ROWS_PER_TERM * (data.matrix.shape[1] + 1):
            self.searched.add(cell.cohort)
            name = "auto"
        stage: ArmModels
        if name == "auto":
            stage = SmoothedArms.of(data, "att", self.seed, self.n_jobs)
        elif name == "linear":
            linear = LinearArms.of(data, "att", self.seed, self.n_jobs)
            stage = replace(linear, chances=_Published(data, "att", linear.searcher))
        else:
            m, g = self._learners
            folds = draw_stratified(data.t, N_FOLDS, self.seed, data.clusters)
            stage = CrossFittedArms.of(data, "att", m, [g, g], folds, self.seed, self.n_jobs)
        if name == shared_name(self.model_y, self.model_t) or not self.described:
            self.described = stage.described
        chances = stage.chances
        if data.arms[0] @ (chances.bounded[0] > chances.values[0]):
            self.trimmed.add(cell.cohort)
        for gap in chances.gaps.fatal:
            if not self.extrapolate:
                raise InputError(
                    f"{gap}. Drop those units, or let the outcome model guess for them, with "
                    "extrapolate=True."
                )
            self.extrapolated.add(cell.cohort)
        return stage


def _unadjusted(data: Data) -> Contrast:
    weights, shape = data.arms * data.w, data.arms.shape
    means = weights @ data.y / weights.sum(axis=1)
    arms = Arms(np.full(shape, 0.5), np.broadcast_to(means[:, None], shape))
    return _contrast(AIPW("att", data, arms).solve(), arms.residual(data), 0.0)


def _contrast(own: Effects, residual: Array, bias: float) -> Contrast:
    return Contrast(own.theta[0], own.influence[:, 0], residual, own.further[0, 0], bias)
