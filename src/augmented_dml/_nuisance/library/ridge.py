"""What the learners that end in a ridge regression on features of their choosing share."""

from collections.abc import Iterator, Sequence

import numpy as np

from augmented_dml._core.data import Array
from augmented_dml._nuisance.library.base import LibraryRegressor
from augmented_dml._nuisance.library.blocks import Block

_CHUNK = 4000
# Features are trusted this share of a control's range beyond it.
_EXTRAPOLATION = 0.25
_TAIL = 0.05


class FeatureRidge(LibraryRegressor):
    """Minimises Σ w·(y − a − β′f(x))² + Σ λⱼβⱼ², once ``_fit`` has chosen f and λ.

    Far beyond the training rows a curve says nothing, and yet one such row can sway an estimate.
    So from there the prediction goes on in a straight line, at the fit's mean slope over the tail.
    """

    blocks_: Sequence[Block]
    penalties_: Array | float

    def _inputs(self, x: Array) -> Array:
        """What the blocks are functions of."""
        return x

    def _features(self, x: Array) -> Iterator[tuple[slice, Array]]:
        """A constant and the features, for a chunk of rows at a time."""
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            inputs = self._inputs(x[rows])
            parts = [block(inputs) for block in self.blocks_]
            yield rows, np.hstack([np.ones((len(inputs), 1)), *parts])

    def _refit(self, x: Array, y: Array, w: Array) -> None:
        gram, with_y = np.zeros((1, 1)), np.zeros(1)
        for rows, features in self._features(x):
            root = np.sqrt(w[rows])
            features *= root[:, None]
            gram, with_y = gram + features.T @ features, with_y + (root * y[rows]) @ features
        slopes = np.arange(1, len(gram))
        # The relative part makes collinear features solvable, and changes nothing else.
        gram[slopes, slopes] += self.penalties_ + 1e-11 * gram[slopes, slopes] + 1e-30
        self.coef_ = np.linalg.solve(gram, with_y)
        self._mark_tails(x)

    def _mark_tails(self, x: Array) -> None:
        # A frozen learner may meet a control that is constant on its rows.
        margin = _EXTRAPOLATION * np.ptp(x, axis=0) + 1e-6
        self.bounds_ = x.min(axis=0) - margin, x.max(axis=0) + margin
        self.body_ = np.quantile(x, [_TAIL, 1 - _TAIL], axis=0)

    def _predict(self, x: Array) -> Array:
        near = x.clip(*self.bounds_)
        at_bounds = self._surface(near)
        predicted = at_bounds.copy()
        for j in np.flatnonzero((x != near).any(axis=0)):
            rows = np.flatnonzero(x[:, j] != near[:, j])
            inner = near[rows]
            inner[:, j] = inner[:, j].clip(*self.body_[:, j])
            slope = (at_bounds[rows] - self._surface(inner)) / (near[rows, j] - inner[:, j])
            predicted[rows] += slope * (x - near)[rows, j]
        return predicted

    def _surface(self, x: Array) -> Array:
        return np.concatenate([features @ self.coef_ for _, features in self._features(x)])
