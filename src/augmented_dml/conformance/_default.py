"""Runs a case through the default, and gives its random choices to the reference."""

from typing import Any

import numpy as np
import pandas as pd

from augmented_dml import reference
from augmented_dml._estimands.means import AverageFit
from augmented_dml._estimands.smoothed import SmoothedFit
from augmented_dml._estimate.entry import estimate
from augmented_dml._learning.arms import SmoothedArms
from augmented_dml._learning.chances import SearchedChances
from augmented_dml._learning.neighbours.comparison import Comparison
from augmented_dml.conformance._cases import Case
from augmented_dml.conformance._setup import Numbers


def both(case: Case) -> tuple[Numbers, Numbers]:
    """The answer of ``estimate``, and the reference's."""
    sample = case.sample
    table = pd.DataFrame(sample.x).add_prefix("x").assign(y=sample.y, t=sample.t)
    options: dict[str, Any] = {"controls": [*table][:-2], "estimand": case.estimand}
    ways = None if sample.groups is None else sample.groups.reshape(len(table), -1)
    labels = None if sample.periods is None else np.c_[sample.groups, sample.periods]
    for role, values in {"cluster": ways, "fixed_effects": labels, "instruments": sample.z}.items():
        if values is not None:
            table = table.join(columns := pd.DataFrame(values).add_prefix(role))
            options[role] = [*columns]
    if sample.weights is not None:
        table["w"], options["weights"] = sample.weights, "w"
    result = estimate(table, outcome="y", treatment="t", scope=case.scope, **options)

    fit, rows = result._fits.outcomes[0].first, result._fits.subject.rows
    y, t = sample.y[rows], sample.t[rows]
    sampling = {"weights": sample.weights, "clusters": ways, "fixed_effects": labels, "z": sample.z}
    given: dict[str, Any] = {name: v[rows] for name, v in sampling.items() if v is not None}
    if isinstance(fit, SmoothedFit):
        ridge = fit.ridge()
        given["neighbours"] = _neighbours(fit.comparison(ridge))
        expected = reference.smoothed(y, t, ridge.smoother.design[:][:, 1:], **given)
    else:
        assert isinstance(fit, AverageFit)
        assert isinstance(fit.stage, SmoothedArms)
        chances = fit.stage.chances
        assert isinstance(chances, SearchedChances)
        regression = fit.stage.ridge()
        untreated, treated = ((regression.table[:] * on)[:, 2:] for on in regression.serves)
        given |= {"estimand": case.estimand, "scope": case.scope}
        given["neighbours"] = _neighbours(fit.stage.comparison())
        (logistic,) = chances.logistics
        of_t = logistic.design[:][:, 1:] / np.sqrt(logistic.penalty)
        expected = reference.smoothed_average(y, t, of_t, (untreated, treated), **given)
    actual = Numbers(result.coef.to_numpy(), result.se.to_numpy())
    return actual, Numbers(np.array([expected.theta]), np.array([expected.se]))


def _neighbours(comparison: Comparison) -> reference.Neighbours:
    sought, blind = (sweep.partitions for sweep in comparison.sweeps)
    return reference.Neighbours(sought, blind, comparison.surfaces, comparison.signs)
