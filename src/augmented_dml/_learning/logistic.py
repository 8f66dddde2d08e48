"""Logistic regression on given features, with the penalties of a smoother."""

from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from augmented_dml._core.data import Array, Data
from augmented_dml._learning.design import Design
from augmented_dml._learning.smoother import Smoother

_STEPS = 50
# So many updates of the penalty, each by at most this factor.
_UPDATES, _STRIDE = 6, 4.0
# Newton's steps stop once they promise less log likelihood than this.
_SETTLED = 1e-16
_LEAST_SLOPE = 1e-6


class Logistic:
    """Fitted by Newton's method to the treatment. The design's first column is the constant.

    The others share a ``penalty``. If none is given, MacKay's updates choose it along the way.
    """

    def __init__(self, design: Design, data: Data, penalty: float | None = None) -> None:
        self.design, self.data, self.penalty = design, data, penalty or 1.0
        self.coef: Array = np.append(logit(data.mean(data.t[:, 0])), np.zeros(design.width - 1))
        self.index = np.full(design.n, self.coef[0])
        for _ in range(_UPDATES if penalty is None and design.width > 1 else 0):
            self._step()
            freedom = np.sum(1 - self.penalty * self.smoother.variances[1:])
            wanted = freedom / max(self.coef[1:] @ self.coef[1:], 1e-300)
            self.penalty = float(np.clip(wanted, self.penalty / _STRIDE, self.penalty * _STRIDE))
        for _ in range(_STEPS):
            if self._step() < _SETTLED:
                break

    @property
    def values(self) -> Array:
        """The fitted chances."""
        return expit(self.index)

    def _step(self) -> float:
        """Move the coefficients, and say how much log likelihood that promised."""
        t, w, e = self.data.t[:, 0], self.data.w, self.values
        self._slope = (e * (1 - e)).clip(min=_LEAST_SLOPE)
        self.smoother = Smoother(self.design, w * self._slope, penalty=self.penalty)
        pull = self.design.transposed(w * (t - e)) - self.penalty * np.append(0, self.coef[1:])
        move = self.smoother.solve(pull)
        along = self.design @ move

        def cost(share: float) -> float:
            index, slopes = self.index + share * along, (self.coef + share * move)[1:]
            return float(
                w @ (np.logaddexp(0, index) - t * index) + self.penalty * slopes @ slopes / 2
            )

        share, reach = 1.0, np.abs(along).max()
        # A step that moves no log odds by over 1 is sure to gain.
        most = cost(0.0) if reach > 1 else np.inf
        while share * reach > 1 and cost(share) > most:
            share /= 2
        self.coef, self.index = self.coef + share * move, self.index + share * along
        return float(move @ pull)

    def left_out(self) -> Array:
        """Each row's log odds, one Newton step towards the fit without its cluster."""
        working = (self.data.t - self.values[:, None]) / self._slope[:, None]
        return self.index + (working - self.smoother.left_out(working, self.data))[:, 0]

    def carried(self, slopes: Array) -> Array:
        """Each row's influence on estimates that have these derivatives by each log odds."""
        pull = self.smoother.solve(self.design.transposed(slopes))
        return (self.design @ pull) * self._scores[:, None]

    @cached_property
    def _scores(self) -> Array:
        return self.data.w * (self.data.t[:, 0] - self.values)
