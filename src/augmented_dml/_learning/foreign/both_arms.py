"""Outcome models that learn from both arms at once, with the treatment as one more control.

The untreated are fewest just where the treated are most, and there a model of their own is at
its worst. The treated show much of the same surface, unless the effect varies as much as that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from augmented_dml._core.data import Array
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.learners import Learner, OutOfFold, Source


@dataclass(frozen=True)
class Joint(OutOfFold):
    """One arm's outcome for every row, from a ``learner`` that was fitted to both."""

    learner: Learner = field(kw_only=True)
    effect: Array = field(kw_only=True)

    @property
    def label(self) -> str:
        """What a summary calls it."""
        return replace(self.learner, name=f"{self.learner.name}, on both arms").label


def on_all_arms(fitter: CrossFitter, learners: Sequence[Learner]) -> list[list[Source]]:
    """Each arm's outcome, from each of the library's learners given."""
    data = fitter.data
    arms: list[list[Source]] = [[] for _ in data.arms]
    if not learners:
        return arms
    x = data.matrix
    widened = replace(data, x=_beside(x, data.t), layout=None)
    joint = CrossFitter(widened, fitter.folds, n_jobs=fitter.n_jobs)
    fits = joint.predict(*((learner, data.y) for learner in learners))
    for learner, fit in zip(learners, fits, strict=True):
        h = np.empty((len(arms), len(data.y), 1))
        for index, (_, test) in enumerate(fitter.folds):
            for arm, t in enumerate(np.eye(len(arms))[:, 1:]):
                under = _beside(x[test], np.tile(t, (len(test), 1)))
                h[arm, test, 0] = fit.fold(index)[0].predict(under)
        for found, values in zip(arms, h, strict=True):
            found.append(Joint(values, learner=learner, effect=h[1] - h[0]))
    return arms


def _beside(x: Any, t: Array) -> Any:
    return sparse.hstack([x, t], format="csr") if sparse.issparse(x) else np.hstack([x, t])
