"""Runs the table of learners in the stock hosts and in both adapters.

It needs ``pip install lightgbm xgboost-cpu catboost``. Each learner is the outcome model. Wherever
the host runs, ours must recover the effect. The figures are our errors in standard errors: beside
a right treatment model, and then beside a useless one, where only the learner's own fit protects.
"""

import os
import sys
import tempfile
from pathlib import Path

from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, svm
from sklearn.dummy import DummyRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from xgboost import XGBClassifier, XGBRegressor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from learner_table import EFFECTS, QUICK, rows

LIGHT = {"num_leaves": 4, "n_estimators": 60, "verbose": -1, "n_jobs": 1}
XGB = {"max_depth": 2, "n_estimators": 30, "n_jobs": 1}
CAT = {"iterations": 60, "depth": 2, "learning_rate": 0.15, "verbose": 0, "thread_count": 1}
CAT |= {"allow_writing_files": False}
NET = {"hidden_layer_sizes": 8, "solver": "lbfgs", "max_iter": 50}
HEAVY = {
    "real": [
        LGBMRegressor(**LIGHT),
        LGBMRegressor(objective="huber", **LIGHT),
        XGBRegressor(**XGB),
        CatBoostRegressor(**CAT),
        MLPRegressor(**NET),
        svm.SVR(),
        GaussianProcessRegressor(alpha=1.0),
        ensemble.GradientBoostingRegressor(max_depth=2),
        ensemble.AdaBoostRegressor(),
    ],
    "binary": [
        LGBMClassifier(**LIGHT),
        LGBMRegressor(objective="binary", **LIGHT),
        LGBMRegressor(objective="cross_entropy", **LIGHT),
        XGBClassifier(**XGB),
        XGBRegressor(objective="reg:logistic", **XGB),
        CatBoostClassifier(**CAT),
        MLPClassifier(**NET),
        ensemble.GradientBoostingClassifier(max_depth=2),
    ],
    "count": [
        LGBMRegressor(objective="poisson", **LIGHT),
        LGBMRegressor(objective="tweedie", **LIGHT),
        XGBRegressor(objective="count:poisson", **XGB),
        XGBRegressor(objective="reg:tweedie", **XGB),
        CatBoostRegressor(loss_function="Poisson", **CAT),
    ],
}


def attempt(row, host: str, **options) -> tuple[float, str]:
    """The error in standard errors, or NaN and the failure."""
    try:
        error, se = row.fit(host, **options)
    except Exception as failure:
        return float("nan"), f"{type(failure).__name__}: {str(failure)[:60]}"
    return (error / se, "") if se < EFFECTS[row.outcome] / 4 else (float("nan"), "no precision")


def main() -> int:
    table, failures, runs = rows(QUICK) + rows(HEAVY), 0, 0
    for row in table:
        for host in ("doubleml", "econml"):
            _, refusal = attempt(row, host, ours=False)
            right_m, why = attempt(row, host, ours=True)
            alone, _ = attempt(row, host, ours=True, model_t=DummyRegressor())
            runs += not refusal
            failed = not refusal and not abs(right_m) < 3
            failures += failed
            stock = f"the host fails ({refusal})" if refusal else ""
            print(f"{row!s:70} {host:9}{right_m:6.1f}{alone:6.1f}", "FAILED" * failed, why, stock)
    print(
        f"{len(table)} learners; the hosts run {runs} of {2 * len(table)} fits; {failures} failed"
    )
    return int(bool(failures or os.listdir()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # A learner that loses its settings may write files, which would fail the run.
        os.chdir(folder)
        sys.exit(main())
