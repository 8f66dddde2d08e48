"""The coverage of ``estimate`` where an outcome is rare and an arm is small."""

import numpy as np
import pandas as pd
from common import by, options, report, share, simulate
from scipy import special

from augmented_dml import estimate

RUNS = 300
LINEAR = {"model_y": "linear", "model_t": "linear"}
FITS = {
    "least squares": LINEAR,
    "least squares, each row a cluster of six": LINEAR | {"cluster": "unit"},
    "the default": {},
    "the default, att": {"estimand": "att"},
    "the default, ate": {"estimand": "ate", "extrapolate": True},
}


def run(seed: int):
    rng = np.random.default_rng([seed, 7])
    n, arm, rate = rng.integers(600, 2000), rng.integers(30, 150), rng.uniform(0.01, 0.03)
    x = rng.normal(size=(n, 2))
    t = 1 * (rng.random(n) < 2 * arm / n * special.expit(x[:, 0] / 2))
    effect = rate * rng.choice([-0.4, 0, 0, 1])
    y = 1 * (rng.random(n) < rate * (0.5 + special.expit(x.sum(axis=1))) + effect * t)
    table = pd.DataFrame({"y": y, "t": t, "a": x[:, 0], "b": x[:, 1], "unit": range(n)})
    for name, settings in FITS.items():
        rows = table.loc[table.index.repeat(6 if "cluster" in settings else 1)]
        fit = estimate(rows, outcome="y", treatment="t", controls=["a", "b"], **settings)
        lower, upper = fit.confint().iloc[0]
        yield {"fit": name, "holds": lower <= effect <= upper, "none": not y[t == 1].any()}


def describe(runs: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "covers, %": share(runs.holds),
            "arms without events": runs.none.sum(),
            "of those, %": share(runs.holds[runs.none]),
        }
    )


if __name__ == "__main__":
    settings = options(__doc__)
    report("rare", by(simulate(run, [()], RUNS, settings), ["fit"], describe), settings)
