"""Features from several searches in one regression, each with the prior that the data suggest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Indices
from augmented_dml._learning.blocks import Line
from augmented_dml._learning.evidence import BlockRidge
from augmented_dml._learning.learn import View

# A function is trusted for this share of its range beyond it.
_MARGIN = 0.25


def trusted_range(seen: Array) -> tuple[Array, Array]:
    """Each column's range, and a little more."""
    low, high = seen.min(axis=0), seen.max(axis=0)
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


@dataclass(frozen=True)
class Tuned:
    """Some ``columns`` of a table, scaled so that their penalty is 1.

    A term that is tame where it is seen can be huge on one row under another treatment, which a
    mean would follow. So each is held within ``bounds``, near the values that it was seen with.
    """

    columns: Indices
    scales: Array
    bounds: tuple[Array, Array]

    @classmethod
    def of(cls, seen: Array, widths: Sequence[int], view: View, undersmoothing: float) -> "Tuned":
        """From the table on a view's rows, whose blocks have these widths.

        The priors are ``undersmoothing`` times those that maximise the marginal likelihood.
        """
        if not len(widths) or view.noise.freedom < 2:
            return cls(np.arange(0), np.empty(0), (np.empty(0), np.empty(0)))
        model = BlockRidge(seen, view.y / (view.y.std() or 1), view.noise)
        model.add([*map(Line, np.split(np.arange(seen.shape[1]), np.cumsum(widths)[:-1]))], 1.0)
        model.tune(4)
        model.rewhiten()
        model.tune(4)
        kept = np.concatenate([block.columns for block in model.blocks if isinstance(block, Line)])
        low, high = trusted_range(seen)
        return cls(kept, model.scales * view.scale * undersmoothing, (low[kept], high[kept]))

    def __call__(self, table: Array) -> Array:
        own = table[:, self.columns]
        own.clip(*self.bounds, out=own)
        own *= self.scales
        return own
