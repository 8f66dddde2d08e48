"""pool="auto" with two linear learners, against the best DoubleMLPLR fit in hindsight."""

import numpy as np
import pandas as pd
from common import (
    as_data,
    by,
    covered,
    host_fits,
    options,
    report,
    result,
    rmse,
    share,
    simulate,
    with_error,
)
from designs import DEVELOPMENT, HELD_OUT
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LinearRegression

from augmented_dml.doubleml import AugmentedPLR

RUNS = 40
LEARNERS = {
    "linear": LinearRegression(),
    "lasso": LassoCV(cv=3, eps=1e-2, tol=1e-3),
    "forest": RandomForestRegressor(50, min_samples_leaf=5, max_features=0.5, random_state=0),
    "boosting": LGBMRegressor(verbose=-1, n_jobs=1),
}


def run(name: str, seed: int):
    sample = (DEVELOPMENT | HELD_OUT)[name](seed)
    data, linear = as_data(sample), LEARNERS["linear"]
    ours = AugmentedPLR(data, linear, linear, pool="auto", random_state=seed).fit()
    yield {"design": name, "fit": "pool", **result(ours, sample.theta)}
    for learner, model in LEARNERS.items():
        for score, fitted in host_fits(data, model, model, ours.smpls).items():
            yield {"design": name, "fit": f"{learner}, {score}", **result(fitted, sample.theta)}


def describe(runs: pd.DataFrame) -> pd.Series:
    fits = dict(list(runs.groupby("fit")))
    pool = fits.pop("pool")
    name, best = min(fits.items(), key=lambda item: rmse(item[1].error))
    ours, theirs = pool.error.to_numpy(), best.error.to_numpy()
    resamples = np.random.default_rng(0).integers(len(ours), size=(500, len(ours)))
    ratios = [rmse(ours[rows]) / rmse(theirs[rows]) for rows in resamples]
    return pd.Series(
        {
            "pool RMSE": with_error(ours),
            "best host fit": name,
            "its RMSE": with_error(theirs),
            "ratio": f"{rmse(ours) / rmse(theirs):.2f} ± {np.std(ratios):.2f}",
            "pool covers, %": share(covered(pool)),
            "host covers, %": share(covered(best)),
        }
    )


if __name__ == "__main__":
    settings = options(__doc__)
    for table, designs in (("accuracy", DEVELOPMENT), ("accuracy-held-out", HELD_OUT)):
        runs = simulate(run, [(name,) for name in designs], RUNS, settings)
        report(table, by(runs, ["design"], describe), settings)
