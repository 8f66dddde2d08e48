"""What the learners that end in a ridge regression on features of their choosing share."""

from collections.abc import Iterator, Sequence

import numpy as np

from augmented_dml._core.data import Array
from augmented_dml._nuisance.library.base import LibraryRegressor
from augmented_dml._nuisance.library.blocks import Block

_CHUNK = 4000


class FeatureRidge(LibraryRegressor):
    """Minimises Σ w·(y − a − β′f(x))² + Σ λⱼβⱼ², once ``_fit`` has chosen f and λ."""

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

    def _predict(self, x: Array) -> Array:
        return np.concatenate([features @ self.coef_ for _, features in self._features(x)])
