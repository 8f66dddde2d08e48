"""Runs a case of staggered adoption through ``did`` with linear models, and the reference."""

from typing import Any

import numpy as np
import pandas as pd

from augmented_dml import reference
from augmented_dml._did.entry import did
from augmented_dml.conformance._cases import Case
from augmented_dml.conformance._setup import Numbers


def both(case: Case) -> tuple[Numbers, Numbers]:
    """The overall effect, those by event time and those by cell, against either comparison."""
    sample, found, expected = case.sample, [], []
    table = pd.DataFrame(sample.x).add_prefix("x")
    controls, w = [*table], 1.0 if sample.weights is None else sample.weights
    table = table.assign(y=sample.y, t=sample.t, unit=sample.groups, time=sample.periods, w=w)
    wide = table.pivot(index="unit", columns="time")
    first = np.where(wide.t == 1, wide.t.columns, np.inf).min(axis=1)
    x = np.dstack([wide[name] for name in controls])
    options: dict[str, Any] = {"outcome": "y", "treatment": "t", "unit": "unit", "time": "time"}
    options |= {"controls": controls, "weights": "w", "model_y": "linear", "model_t": "linear"}
    for never in (False, True):
        result = did(table, **options, comparison="never" if never else "not yet")
        events, cells = result.by("event"), [*result.by("cell").coef.index]
        found += [result.to_frame(), events.to_frame(), result.by("cell").to_frame()]
        means = [[(g, t) for g, t in cells if t >= g]]
        means += [[(g, t) for g, t in cells if t - g == event] for event in events.coef.index]
        expected += [
            reference.group_time(wide.y, first, x, some, weights=wide.w, never=never)
            for some in [*means, *([cell] for cell in cells)]
        ]
    actual = np.vstack([frame[["coef", "se"]] for frame in found])
    return Numbers(*actual.T), Numbers(*np.array([(e.theta, e.se) for e in expected]).T)
