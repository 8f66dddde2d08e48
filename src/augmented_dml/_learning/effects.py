"""Each row's effect, learnt from a noisy but unbiased measure of it.

Effects usually vary far less than outcomes do. So the model starts as a line in the controls and
in a few summaries of them, and a part that the search finds must pay a price to join it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from augmented_dml._core.data import Array
from augmented_dml._core.variance import covariance
from augmented_dml._learning.blocks import Block, Line
from augmented_dml._learning.design import Design
from augmented_dml._learning.evidence import BlockRidge
from augmented_dml._learning.features import Features, SideBySide
from augmented_dml._learning.learn import Searcher, Task
from augmented_dml._learning.noise import Noise
from augmented_dml._learning.sampling import search_rows
from augmented_dml._learning.search import find_features
from augmented_dml._learning.smoother import Smoother
from augmented_dml._state import one_blas_thread

# What a part must add to the log marginal likelihood.
_PRICE = 4.0
# This share of the mean noise is added to each row's, so that none has a logarithm far below.
_FLOOR = 0.2
# That flattens the fit, so it is made so many times, each on the scale of the last.
_PASSES = 4
# No row counts as over so many times quieter than the mean. Else those without events would rule.
_QUIETEST = 2
_QUANTILES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class NormalScores:
    """Puts each column on the scale of a normal variable, on which no row lies far out."""

    knots: list[tuple[Array, Array]]

    @classmethod
    def of(cls, x: Array) -> "NormalScores":
        """From the columns' quantiles."""
        knots = []
        for column in np.sort(x, axis=0).T:
            at = np.unique(np.quantile(column, _QUANTILES, method="nearest"))
            ranks = (np.searchsorted(column, at) + np.searchsorted(column, at, "right")) / 2
            scores = ndtri(ranks / len(column))
            own = np.interp(column, at, scores)
            knots.append((at, (scores - own.mean()) / (own.std() or 1)))
        return cls(knots)

    def __call__(self, x: Array) -> Array:
        return np.array([np.interp(v, *knots) for v, knots in zip(x.T, self.knots, strict=True)]).T


@dataclass(frozen=True)
class Summaries:
    """The outcome without the arms' effects, and each arm's chance, as functions of the controls.

    An effect often follows those. Neither knows which rows gained, so both may have seen all rows.
    """

    searcher: Searcher
    parts: list[tuple[Features, Array, float, float]]

    @classmethod
    def of(cls, searcher: Searcher, tasks: list[Task]) -> "Summaries":
        """From the tasks' searches, which the searcher may have made already."""
        parts, data = [], searcher.data
        for task, features in zip(tasks, searcher.find(tasks), strict=True):
            free = data.t[:, :0] if task.given is None else task.given
            design = Design.of(SideBySide([features], searcher.x, free), len(data.y), data.blocks)
            w = data.w if task.among is None else data.w * task.among
            fit = Smoother(design, w, 1 + free.shape[1], target=task.target)
            coef = fit.fitted[1 + free.shape[1] :]
            values = _predicted(features, searcher.x, coef)
            parts.append((features, coef, values.min(), values.max()))
        return cls(searcher, parts)

    def __call__(self, matrix: Array) -> Array:
        x = self.searcher.standard(matrix)
        return np.column_stack(
            [_predicted(f, x, coef).clip(low, high) for f, coef, low, high in self.parts]
        )


def _predicted(features: Callable[[Array], Array], x: Array, coef: Array) -> Array:
    return Design(lambda rows: features(x[rows]), len(x), keep=False) @ coef


@dataclass(frozen=True)
class EffectModel:
    """Ridge regression on some ``blocks`` of inputs, of which the first ``count`` are controls."""

    count: int
    found: Features
    blocks: list[Block]
    coef: Array
    # A constant, and a slope on each input.
    line: Array | None = None

    @classmethod
    def of(cls, inputs: Array, count: int, target: Array, noise: Noise, seed: int) -> "EffectModel":
        """Fitted to a target whose noise is as described."""
        rng = np.random.RandomState(seed)
        rows = search_rows(len(target), rng, noise.groups)
        if len(rows) < 4 or not np.ptp(target[rows]):
            return cls(count, Features.none(), [], np.array([target.mean() if len(rows) else 0.0]))
        with one_blas_thread():
            found = find_features(inputs[rows, :count], target[rows], noise[rows], rng)
            table = np.hstack([inputs[rows], found(inputs[rows, :count])])
            ends = np.cumsum([count, *[1] * (inputs.shape[1] - count), *found.widths])
            blocks = [*map(Line, np.split(np.arange(table.shape[1]), ends[:-1]))]
            model = BlockRidge(table, target[rows] / target[rows].std(), noise[rows])
            start = 1 + inputs.shape[1] - count
            model.add(blocks[:start])
            model.tune(5)
            offered: list[Block] = [*blocks[start:]]
            while (
                offered
                and (best := max(map(model.offer, offered), key=lambda o: o.gain)).gain > _PRICE
            ):
                offered.remove(best.block)
                model.add([best.block], best.penalty)
                model.tune(3)
            model.rewhiten()
        scales = np.append(1, model.scales)
        own = cls(count, found, model.blocks, scales)
        design = Design(lambda some: own._table(inputs[some]) * scales, len(target), keep=False)
        return cls(
            count, found, model.blocks, scales * Smoother(design, noise.w, target=target).fitted
        )

    def calibrated(self, inputs: Array, target: Array, noise: Noise) -> "EffectModel":
        """With the right mean under other weights, and any slope that those clearly show."""
        fitted, shares = self(inputs), noise.w / noise.w.sum()
        table = np.column_stack([np.ones(len(target)), inputs, fitted])
        chosen, centred = [0], table - shares @ table
        for _ in range(table.shape[1]):
            coef = np.linalg.lstsq(
                table[:, chosen] * noise.root[:, None], (target - fitted) * noise.root
            )[0]
            parts = centred * (shares * (target - fitted - table[:, chosen] @ coef))[:, None]
            variances = np.diag(covariance(parts, noise.clusters)) + 1e-300
            gains = parts.sum(axis=0) ** 2 / variances / 2
            gains[chosen] = gains[np.ptp(table, axis=0) == 0] = 0
            if gains.max() <= _PRICE:
                break
            chosen.append(int(gains.argmax()))
        line = np.bincount(chosen[: len(coef)], coef, table.shape[1]).astype(float)
        return replace(self, coef=self.coef * (1 + line[-1]), line=line[:-1])

    def _table(self, inputs: Array) -> Array:
        table = np.hstack([inputs, self.found(inputs[:, : self.count])])
        return np.column_stack([np.ones(len(table)), *(block(table) for block in self.blocks)])

    def __call__(self, inputs: Array) -> Array:
        own = _predicted(self._table, inputs, self.coef)
        return own if self.line is None else own + self.line[0] + inputs @ self.line[1:]


def precision(inputs: Array, noise: Array) -> Array:
    """One over the noise's variance, up to a factor, if its logarithm is quadratic in each input.

    Without it, a few large outcomes among the rich would pass for a large effect.
    """
    if not (size := np.abs(noise)).any():
        return np.ones(len(noise))
    table = np.hstack([inputs, inputs**2])
    logs: Array = np.zeros(len(noise))
    design = Design.of(table.__getitem__, len(noise))
    for _ in range(_PASSES):
        own = size * np.exp(-logs)
        target = logs + np.log(own / own.mean() + _FLOOR)
        logs = design @ Smoother(design, np.ones(len(size)), 1, table.shape[1], target).fitted
    return np.minimum(np.exp(logs).mean() / np.exp(logs), _QUIETEST) ** 2
