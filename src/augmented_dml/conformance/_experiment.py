"""Runs an experiment with known chances through ``estimate``, and through the reference."""

from typing import Any

import numpy as np
import pandas as pd

from augmented_dml import reference
from augmented_dml._core.data import Array
from augmented_dml._estimate.entry import estimate
from augmented_dml.conformance import _setup
from augmented_dml.conformance._cases import LEARNERS, Case
from augmented_dml.conformance._setup import Numbers


def both(case: Case) -> tuple[Numbers, Numbers]:
    """The arms' means or, with an instrument, the compliers' effect. ``m`` holds the chances."""
    sample = case.sample
    folds, arm = _setup.splits(case, sample)[0], sample.t if sample.z is None else sample.z
    table = pd.DataFrame(sample.x).add_prefix("x")
    options: dict[str, Any] = {"controls": [*table], "model_y": LEARNERS[case.g], "folds": folds}
    options |= {"baseline": 0} if sample.z is None else {"instruments": "z"}
    chances = {j: f"chance {j}" for j in range(sample.m.shape[1])}
    table = table.assign(y=sample.y, t=sample.t, z=arm)
    table[[*chances.values()]] = sample.m
    result = estimate(table, outcome="y", treatment="t", propensity=chances, **options)

    def predicted(target: Array) -> Array:
        own = ([(train[arm[train] == j], test) for train, test in folds] for j in chances)
        fit = _setup.learner(case.g)
        return np.column_stack([reference.cross_fit(fit, sample.x, target, f, None) for f in own])

    h = predicted(sample.y)
    if sample.z is None:
        found, expected = result.means, reference.arm_means(sample.y, arm, h, sample.m)
    else:
        r, m = predicted(sample.t), sample.m[:, 1]
        found, expected = result, [reference.late(sample.y, sample.t, arm, h, r, m)]
    actual = Numbers(found.coef.to_numpy(), found.se.to_numpy())
    return actual, Numbers(*np.array([(each.theta, each.se) for each in expected]).T)
