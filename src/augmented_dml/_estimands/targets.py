"""Doubly robust scores, and the models of each arm's effect that are learnt from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from augmented_dml._core.averages import Arms
from augmented_dml._core.blocks import block_levels
from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._estimands.means import ArmModels
from augmented_dml._estimands.ranking import Ranking, honest_folds
from augmented_dml._learning.arms import SmoothedArms
from augmented_dml._learning.effects import EffectModel, NormalScores, Summaries, precision
from augmented_dml._learning.learn import Searcher, Task
from augmented_dml._learning.noise import Noise


@dataclass(frozen=True)
class Targets:
    """The models of an effect on everyone, and the controls ``on`` which effects may depend."""

    stage: ArmModels
    on: list[Control]
    seed: int
    n_jobs: int | None

    @property
    def data(self) -> Data:
        """What was fitted."""
        return self.stage.data

    @cached_property
    def _arms(self) -> Arms:
        arms = self.stage.arms.held_out
        return replace(arms, h=arms.h + block_levels(self.data, arms.residual(self.data)))

    @cached_property
    def scores(self) -> Array:
        """Unbiased for each row's effect of each arm if either model is right, (n, arms − 1)."""
        return _scores(self.data, self._arms.e, self._arms.corrected)

    @cached_property
    def x(self) -> Array:
        """The controls that effects may depend on, with a column for each."""
        return np.column_stack([control.values for control in self.on])

    @cached_property
    def layout(self) -> Layout:
        """Theirs."""
        return Layout.of(self.on)

    @property
    def _is_on_all(self) -> bool:
        return len(self.on) == self.data.x.shape[1]

    @cached_property
    def _summaries(self) -> Summaries:
        data, stage = self.data, self.stage
        searcher = (
            stage.searcher
            if isinstance(stage, SmoothedArms)
            else Searcher(data, self.seed, self.n_jobs)
        )
        tasks = [Task(data.y, 0, data.t)]
        if data.chances is None:
            tasks += [Task(pair.t[:, 0], among=pair.w > 0) for pair in stage.chances.pairs.values()]
        return Summaries.of(searcher, tasks)

    def _plain(self, x: Array) -> Array:
        matrix = self.layout.encoded(x)[0]
        return np.hstack([matrix, self._summaries(matrix)]) if self._is_on_all else matrix

    @cached_property
    def _scales(self) -> tuple[NormalScores, Array]:
        plain = self._plain(self.x)
        return (scale := NormalScores.of(plain)), scale(plain)

    def inputs(self, x: Array) -> Array:
        """What the models see of some rows' controls."""
        return self._scales[1] if x is self.x else self._scales[0](self._plain(x))

    def _target(self, arm: int) -> tuple[Array, Array]:
        """What an arm's model is fitted to, and the rows' weights.

        Given all controls, that is the R-learner's ratio (Nie and Wager, 2021), which is least
        noisy. Given some, or chances that may follow other columns, only the scores average
        those rightly. A row that the outcome's model had to bend for counts less, since its
        left-out residual is that much noisier.
        """
        data, arms, own = self.data, self._arms, self.stage.arms
        seen, unseen = own.residual(data), own.held_out.residual(data)
        w = data.w * np.divide(seen, unseen, out=np.ones_like(seen), where=unseen != 0).clip(
            1e-3, 1
        )
        if not self._is_on_all or data.chances is not None:
            return _scores(data, arms.e, arms.h)[:, arm - 1], w
        v = data.arms[arm] - arms.e[arm] / (arms.e[arm] + arms.e[0])
        target = arms.h[arm] - arms.h[0] + arms.residual(data) / v
        return target, w * v**2 * (data.arms[arm] + data.arms[0])

    @cached_property
    def _targets(self) -> list[tuple[Array, Array]]:
        return [*map(self._target, range(1, len(self.data.arms)))]

    def _fitted(self, rows: Indices) -> list[EffectModel]:
        inputs, h, models = self.inputs(self.x), self._arms.h, []
        count = self.layout.encoded(self.x[:1])[0].shape[1]
        for arm, (target, w) in enumerate(self._targets, 1):
            own = rows[w[rows] > 0]
            x, target, guess = inputs[own], target[own], (h[arm] - h[0])[own]
            plain = Noise(w / w[own].mean(), self.data.clusters)[own]
            w = plain.w * precision(x, (target - guess) * plain.root)
            model = EffectModel.of(x, count, target, plain.weighted(w / w.mean()), self.seed)
            models.append(model.calibrated(x, target, plain) if len(own) else model)
        return models

    @cached_property
    def _models(self) -> list[EffectModel]:
        return self._fitted(np.arange(len(self.x)))

    def predict(self, x: Array) -> Array:
        """Each arm's effect for some rows' controls, by the models of all rows."""
        return _predicted(self._models, self.inputs(x))

    @cached_property
    def _learnt(self) -> dict[bytes, Array]:
        return {}

    def learnt_from(self, rows: Indices) -> Array:
        """The same for all rows of the data, by models of only some."""
        if (key := rows.tobytes()) not in self._learnt:
            self._learnt[key] = _predicted(self._fitted(rows), self.inputs(self.x))
        return self._learnt[key]

    @cached_property
    def folds(self) -> list[tuple[Indices, Indices]]:
        """Those on which rules are judged."""
        return [*honest_folds(self.data, self.seed)]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Each arm's."""
        data = self.data

        def ranking(j: int) -> Ranking:
            judged = Data(self.scores[:, j], data.t, weights=data.weights, clusters=data.clusters)
            loudness = (data.arms / self._arms.e)[[0, j + 1]].sum(axis=0)
            return Ranking.of(judged, loudness, lambda a, b: self.learnt_from(a)[b, j], self.seed)

        return [*map(ranking, range(len(data.arms) - 1))]


def _scores(data: Data, e: Array, h: Array) -> Array:
    of_arms = h + data.arms / e * (data.y - data.in_own_arm(h))
    return (of_arms[1:] - of_arms[0]).T


def _predicted(models: list[EffectModel], inputs: Array) -> Array:
    return np.column_stack([model(inputs) for model in models])
