"""Coverage of right least-squares models."""

import numpy as np
import pandas as pd
from common import as_data, by, covered, options, report, result, share, simulate
from sklearn.linear_model import LinearRegression

from augmented_dml.datasets import Sample
from augmented_dml.doubleml import AugmentedPLR

RUNS, ROWS, OLS = 600, 400, LinearRegression()


def linear(controls: int, seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, controls))
    m = x.sum(axis=1) / np.sqrt(controls)
    t = m + rng.normal(size=ROWS)
    return Sample(0.5 * t + m + rng.normal(size=ROWS), t, x, 0.5, m, m)


def run(folds: int, controls: int, seed: int):
    data = as_data(linear(controls, seed))
    model = AugmentedPLR(data, OLS, OLS, n_folds=folds, random_state=seed).fit()
    yield {"folds": folds, "controls": controls, **result(model, 0.5)}


if __name__ == "__main__":
    settings = options(__doc__)
    cells = [(folds, controls) for folds in (2, 5) for controls in (5, 20, 45, 80)]
    runs = simulate(run, cells, RUNS, settings)
    table = by(runs, ["folds", "controls"], lambda r: pd.Series({"covers": share(covered(r))}))
    wide = table.pivot(index="folds", columns="controls", values="covers").add_suffix(" controls")
    report("variance", wide.reset_index(), settings)
