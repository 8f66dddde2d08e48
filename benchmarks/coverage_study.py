"""DoubleML's published coverage study, with the plugin on the same draws and folds."""

import joblib
import numpy as np
import pandas as pd
from common import by, covered, host_fits, options, report, result, share, simulate, with_error
from doubleml.plm.datasets import make_plr_CCDDHNR2018
from lightgbm import LGBMRegressor
from scipy.stats import binom
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV

from augmented_dml.doubleml import AugmentedPLR

THETA, RUNS, FOREST_RUNS = 0.5, 300, 100
LEARNERS = {
    "lasso": LassoCV(),
    "LightGBM": LGBMRegressor(n_estimators=500, learning_rate=0.01, verbose=-1, n_jobs=1),
    "forest": RandomForestRegressor(
        200, max_features=10, max_depth=5, min_samples_leaf=20, random_state=0
    ),
}
PAIRS = [(g, m) for g in LEARNERS for m in LEARNERS if {g, m} != {"LightGBM", "forest"}]


class Shared(RegressorMixin, BaseEstimator):
    """A named learner whose fits are reused by all the pairs and estimators of one run."""

    fits: dict = {}  # noqa: RUF012

    def __init__(self, name):
        self.name = name

    def fit(self, X, y):
        key = self.name, joblib.hash((np.ascontiguousarray(X), np.ascontiguousarray(y)))
        if key not in self.fits:
            self.fits[key] = clone(LEARNERS[self.name]).fit(X, y)
        self.model_ = self.fits[key]
        return self

    def predict(self, X):
        return self.model_.predict(X)


def run(forest_runs: int, seed: int):
    Shared.fits.clear()
    np.random.seed(seed)
    data = make_plr_CCDDHNR2018(n_obs=500, dim_x=20, alpha=THETA)
    for g, m in PAIRS:
        if seed < forest_runs or "forest" not in (g, m):
            ours = AugmentedPLR(data, Shared(g), Shared(m), random_state=seed).fit()
            models = {"ADML": ours, **host_fits(data, Shared(g), Shared(m), ours.smpls)}
            for score, model in models.items():
                yield {"outcome": g, "treatment": m, "score": score, **result(model, THETA)}


def describe(runs: pd.DataFrame) -> pd.Series:
    scores = dict(list(runs.groupby("score", sort=False)))
    hits = covered(scores["ADML"])
    return pd.Series(
        {"runs": len(hits)}
        | {f"{score} covers, %": share(covered(each)) for score, each in scores.items()}
        | {"p, ADML under 93%": f"{binom.cdf(hits.sum(), len(hits), 0.93):.2f}"}
        | {f"{score} RMSE": with_error(each.error) for score, each in scores.items()}
    )


if __name__ == "__main__":
    settings = options(__doc__)
    runs = simulate(run, [(max(2, round(FOREST_RUNS * settings.scale)),)], RUNS, settings)
    report("coverage-study", by(runs, ["outcome", "treatment"], describe), settings)
