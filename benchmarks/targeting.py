"""Each row's effect, the test of a ranking, and policies, beside EconML's.

--ihdp names a file with x, t, y, mu0 and mu1 for 100 replicates of Hill's design (2011), of which
the second half is run.
"""

import time

import numpy as np
import pandas as pd
from common import by, options, report, rmse, share, simulate
from econml.dml import CausalForestDML
from econml.policy import DRPolicyTree
from lightgbm import LGBMClassifier, LGBMRegressor
from random_designs import random_programme

from augmented_dml import estimate

QUIET = {"verbose": -1, "n_jobs": 1}
BOOSTERS = {"model_y": LGBMRegressor(**QUIET), "model_t": LGBMClassifier(**QUIET)}
POPULATION = 30_000


def ours(x, t, y):
    table = pd.DataFrame(x).assign(y=y, t=t)
    asked = {"outcome": "y", "treatment": "t", "controls": ..., "estimand": "ate"}
    return estimate(table, **asked, extrapolate=True).targeting()


def forest(x, t, y, **models):
    model = CausalForestDML(**models, discrete_treatment=True, n_jobs=1, random_state=0)
    return model.fit(y, t, X=x).effect(x)


METHODS = {
    "targeting": lambda *data: ours(*data).predict().to_numpy(),
    "CausalForestDML": forest,
    "CausalForestDML, LightGBM": lambda *data: forest(*data, **BOOSTERS),
}


def run_effects(ihdp: str | None, seed: int):
    if ihdp:
        arrays, i = np.load(ihdp), 50 + seed % 50
        data, truth = (
            (arrays["x"], arrays["t"], arrays["y"][i]),
            arrays["mu1"][i] - arrays["mu0"][i],
        )
    else:
        sample = random_programme(seed)
        data, truth = (sample.x, sample.t, sample.y), sample.theta
    for name, method in METHODS.items():
        start = time.process_time()
        error = rmse(method(*data) - truth)
        row = {"data": "IHDP" if ihdp else "programmes", "method": name}
        yield row | {"RMSE": error, "CPU s": time.process_time() - start}


def run_rate(seed: int):
    """A random programme, with its effect made constant."""
    sample = random_programme(seed)
    rate = ours(sample.x, sample.t, sample.y + (0.5 - sample.theta) * sample.t).rate
    yield {"false alarms, %": rate.p_value < 0.05}


def run_policies(seed: int):
    """Rules from some rows, and their true values on the rest. Treating costs the mean effect."""
    world, cost = random_programme(seed, rows=POPULATION), 0.5
    n = round(np.exp(np.random.default_rng(seed).uniform(np.log(500), np.log(4000))))
    (x, t, y), gain = (values[:n] for values in (world.x, world.t, world.y)), world.theta[n:] - cost
    targeting, best = ours(x, t, y), gain.clip(min=0).mean()
    for name, settings in {
        "ours": {},
        "ours, depth 2": {"depth": 2},
        "ours, budget 0.3": {"budget": 0.3},
    }.items():
        policy = targeting.policy(cost, **settings)
        value = np.mean(gain * policy.predict(pd.DataFrame(world.x[n:])).to_numpy())
        truth, (lower, upper) = value - np.array([0, gain.mean()]), policy.confint().to_numpy().T
        regret = np.nan if "budget" in settings else best - value
        holds = np.mean((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))
        yield {"rule": name, "regret": regret, "holds": holds}
    tree = DRPolicyTree(max_depth=2, random_state=0).fit(y - cost * t, t, X=x)
    yield {
        "rule": "DRPolicyTree, depth 2",
        "regret": best - np.mean(gain * tree.predict(world.x[n:])),
    }


def describe_policies(runs: pd.DataFrame) -> pd.Series:
    regret = f"{runs.regret.mean():.3f} ± {runs.regret.sem():.3f}" if runs.regret.count() else ""
    covers = share(runs.holds) if runs.holds.count() else ""
    return pd.Series({"regret": regret, "covers, %": covers})


if __name__ == "__main__":
    settings = options(__doc__, ihdp="the file of IHDP")
    wanted = settings.only or ["effects", "rate", "policies"]
    if "effects" in wanted:
        sets = [(None, 100), *[(settings.ihdp, 50)] * bool(settings.ihdp)]
        runs = pd.concat(simulate(run_effects, [(path,)], count, settings) for path, count in sets)
        means = by(runs, ["data", "method"], lambda own: own.mean().map("{:.2f}".format))
        report("targeting", means, settings)
    if "rate" in wanted:
        runs = simulate(run_rate, [()], 400, settings)
        report("targeting-rate", runs.agg(share).to_frame().T, settings)
    if "policies" in wanted:
        runs = simulate(run_policies, [()], 100, settings)
        report("targeting-policies", by(runs, ["rule"], describe_policies), settings)
