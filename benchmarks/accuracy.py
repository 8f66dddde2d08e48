"""The default pool on named and on random designs, beside an earlier release and the host."""

from pathlib import Path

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
from designs import DESIGNS
from doubleml import DoubleMLPLR
from lightgbm import LGBMRegressor
from random_designs import FIRST_UNSEEN, random_design
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LinearRegression

from augmented_dml.doubleml import AugmentedPLR

RUNS, RANDOM_DESIGNS = 40, 300
OLS = LinearRegression()
LEARNERS = {
    "linear": OLS,
    "lasso": LassoCV(cv=3, eps=1e-2, tol=1e-3),
    "forest": RandomForestRegressor(50, min_samples_leaf=5, max_features=0.5, random_state=0),
    "boosting": LGBMRegressor(verbose=-1, n_jobs=1),
}


def draw(design: str, seed: int):
    return random_design(FIRST_UNSEEN + seed) if design == "random" else DESIGNS[design](seed)


def oracle(sample) -> dict[str, float]:
    """The error and standard error of the Z-estimator that knows m and g."""
    if sample.m is None:
        return {}
    v, u = sample.t - sample.m, sample.y - sample.theta * sample.t - sample.g
    return {"oracle_error": v @ u / (v @ v), "oracle_se": np.linalg.norm(v * u) / (v @ v)}


def run_pool(design: str, seed: int):
    sample = draw(design, seed)
    model = AugmentedPLR(as_data(sample), random_state=seed).fit()
    row = {"design": design, "fit": "the pool", "rows": len(sample.y), **oracle(sample)}
    yield row | result(model, sample.theta) | {"allowance": model.allowance[0]}


def run_earlier(design: str, seed: int):
    """Release 0.1.0 has a pool only beside two named learners."""
    sample = draw(design, seed)
    model = AugmentedPLR(as_data(sample), OLS, OLS, pool="auto", random_state=seed).fit()
    yield {"design": design, "fit": "0.1.0's pool", **result(model, sample.theta), **oracle(sample)}


def run_hosts(design: str, seed: int):
    sample = draw(design, seed)
    np.random.seed(seed)
    data = as_data(sample)
    splits = DoubleMLPLR(data, OLS, OLS).smpls
    for learner, model in LEARNERS.items():
        for score, fitted in host_fits(data, model, model, splits).items():
            fit = f"DoubleMLPLR, {learner}, {score}"
            yield {"design": design, "fit": fit, **result(fitted, sample.theta), **oracle(sample)}


def length(runs: pd.DataFrame) -> str:
    return "" if runs.oracle_se.isna().all() else f"{(runs.se / runs.oracle_se).median():.2f}"


def describe_named(runs: pd.DataFrame) -> pd.Series:
    pool, earlier = (runs[runs.fit == fit] for fit in ("the pool", "0.1.0's pool"))
    ratios = pool.groupby("design").error.agg(rmse) / earlier.groupby("design").error.agg(rmse)
    return pd.Series(
        {
            "covers, %": share(covered(pool)),
            "0.1.0 covers, %": share(covered(earlier)),
            "RMSE": with_error(pool.error),
            "over 0.1.0's": f"{ratios.mean():.2f}",
            "length over the oracle's": length(pool),
        }
    )


def describe_random(runs: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "designs": len(runs),
            "covers, %": share(covered(runs)),
            "RMSE, in the oracle's SEs": f"{rmse(runs.error / runs.oracle_se):.2f}",
            "length over the oracle's": length(runs),
        }
    )


def random_table(runs: pd.DataFrame) -> pd.DataFrame:
    pool, hosts = runs[runs.fit == "the pool"], runs[runs.fit.str.startswith("DoubleML")]
    errors = (hosts.error / hosts.oracle_se).groupby(hosts.fit).agg(rmse)
    best = {errors.idxmin(), covered(hosts).groupby(hosts.fit).mean().idxmax()}
    sizes = np.where(pool.rows < 1200, "under 1,200 rows", "1,200 rows or more")
    rows = [
        pool,
        pool.assign(fit="the pool, " + pd.Series(sizes, pool.index)).sort_values("rows"),
        runs[runs.fit.isin(["0.1.0's pool", *best])],
        pool.assign(fit="the oracle", error=pool.oracle_error, se=pool.oracle_se),
    ]
    return by(pd.concat(rows), ["fit"], describe_random)


if __name__ == "__main__":
    settings = options(__doc__, runs="a folder that keeps each part's runs")
    parts = {
        "earlier-random": (run_earlier, ["random"], RANDOM_DESIGNS),
        "earlier-named": (run_earlier, DESIGNS, RUNS),
        "hosts-random": (run_hosts, ["random"], RANDOM_DESIGNS),
        "pool-named": (run_pool, DESIGNS, RUNS),
        "pool-random": (run_pool, ["random"], RANDOM_DESIGNS),
    }
    files = {name: Path(settings.runs or ".") / f"{name}.csv" for name in parts}
    for name, (run, designs, count) in parts.items():
        if name.startswith(tuple(settings.only or ("hosts", "pool"))):
            simulate(run, [(d,) for d in designs], count, settings).to_csv(files[name], index=False)
    if all(file.exists() for file in files.values()):
        runs = pd.concat(map(pd.read_csv, files.values()), ignore_index=True)
        report("accuracy-random", random_table(runs[runs.design == "random"]), settings)
        named = runs[runs.design != "random"]
        groups = [*named.groupby("design", sort=False), ("all", named)]
        table = pd.DataFrame({"design": name, **describe_named(each)} for name, each in groups)
        report("accuracy-named", table, settings)
