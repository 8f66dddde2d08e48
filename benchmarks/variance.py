"""Coverage of right least-squares models, and how smoothly the standard error moves."""

import numpy as np
import pandas as pd
from common import as_data, by, covered, options, report, result, share, simulate
from sklearn.linear_model import LinearRegression, Ridge

from augmented_dml.datasets import Sample
from augmented_dml.doubleml import AugmentedPLR

RUNS, ROWS, OLS = 2000, 400, LinearRegression()


def linear(controls: int, seed: int, rows: int = ROWS, groups=None) -> Sample:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, controls))
    m = x.sum(axis=1) / np.sqrt(controls)
    t = m + rng.normal(size=rows)
    return Sample(0.5 * t + m + rng.normal(size=rows), t, x, 0.5, m, m, groups=groups)


def run(folds: int, controls: int, seed: int):
    data = as_data(linear(controls, seed))
    model = AugmentedPLR(data, OLS, OLS, n_folds=folds, random_state=seed).fit()
    yield {"folds": folds, "controls": controls, **result(model, 0.5)}


def along_penalties(seed: int) -> list[float]:
    data = as_data(linear(100, seed, rows=300))
    ridges = map(Ridge, np.geomspace(1, 1000, 142))
    return [AugmentedPLR(data, r, r, random_state=0).fit().se[0] for r in ridges]


def along_clusters(seed: int) -> list[float]:
    """On fixed folds, with one more cluster of four rows each time."""
    whole, errors = linear(20, seed, rows=840), []
    for count in range(190, 211):
        rows = np.arange(4 * count)
        groups = rows // 4
        folds = [(rows[groups % 5 != k], rows[groups % 5 == k]) for k in range(5)]
        held = [[tuple([np.unique(groups[part])] for part in fold) for fold in folds]]
        sample = Sample(whole.y[rows], whole.t[rows], whole.x[rows], 0.5, None, None, groups=groups)
        model = AugmentedPLR(as_data(sample), OLS, OLS).set_sample_splitting([folds], held)
        errors.append(model.fit().se[0])
    return errors


if __name__ == "__main__":
    settings = options(__doc__)
    cells = [(folds, controls) for folds in (2, 5) for controls in (5, 20, 45, 80)]
    runs = simulate(run, cells, RUNS, settings)
    table = by(runs, ["folds", "controls"], lambda r: pd.Series({"covers": share(covered(r))}))
    wide = table.pivot(index="folds", columns="controls", values="covers").add_suffix(" controls")
    report("variance", wide.reset_index(), settings)
    paths = {
        "ridge penalty from 1 to 1,000, by 5% at a time": along_penalties,
        "190 to 210 clusters, one at a time": along_clusters,
    }
    steps = {
        name: np.abs(np.diff(np.log([path(s) for s in range(3)]))) for name, path in paths.items()
    }
    rows = [
        {"path": k, "largest step in the error, %": f"{100 * v.max():.1f}"}
        for k, v in steps.items()
    ]
    report("variance-paths", pd.DataFrame(rows), settings)
