"""Curves and slopes of a dose."""

import numpy as np
import pandas as pd
from common import by, options, report, share, simulate, with_error
from random_designs import random_design, standard
from scipy.stats import norm, rankdata
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from augmented_dml import estimate

QUESTION = {"outcome": "y", "treatment": "t", "controls": ..., "estimand": "slope"}
SHAPES = (
    lambda t: t / 2,
    lambda t: t**2 / 4 - t / 2,
    lambda t: 1.5 * np.tanh(t),
    lambda t: np.sin(1.3 * t),
    lambda t: np.logaddexp(0, 3 * t) / 3,
)
POPULATION = 100_000


def dose_of(rng, kind: str, mean, other):
    """With this location. Its spread, or its chance of being zero, follows ``other``."""
    noise = rng.normal(size=len(mean))
    if kind == "count":
        return 1.0 * rng.poisson(np.exp(1 + np.tanh(mean) / 2))
    if kind == "mass at zero":
        return np.exp(0.3 * np.tanh(mean) + noise / 2) * (other > rng.logistic(size=len(mean)))
    if kind == "skewed":
        noise = (rng.gamma(6, size=len(mean)) - 6) / np.sqrt(6)
    return mean + noise * (np.exp(0.3 * np.tanh(other)) if kind == "uneven" else 1)


def run_random(situation: str, seed: int):
    """A random design's surfaces, on a large population from which the rows are drawn."""
    rng, world = np.random.default_rng([seed, 23]), random_design(seed, rows=POPULATION)
    x, m, g = world.x, standard(world.m + 1e-9 * world.x[:, 0]).clip(-3, 3), world.g
    other, shape = standard(rankdata(x[:, 0])), SHAPES[rng.integers(len(SHAPES))]
    kind, models = rng.choice(["normal", "uneven", "skewed"]), {}
    if situation in ("count", "mass at zero"):
        kind = situation
    elif situation == "a linear outcome model":
        models = {"model_y": "linear"}
    elif situation.endswith("wrong"):
        right = make_pipeline(PolynomialFeatures(2), LinearRegression())
        pair = (right, DummyRegressor()) if "dose" in situation else (LinearRegression(), right)
        models = {"model_y": pair[0], "model_t": pair[1], "splits": 1}
        x = standard(rankdata(x[:, :3], axis=0))
        other, shape = x[:, 0], SHAPES[1]
        g = m = standard(x[:, 0] * x[:, 1] + x[:, 2] ** 2 + x[:, 0])
    t, varies = dose_of(rng, kind, rng.uniform(0.3, 0.7) * m, other), rng.choice([0, 0.3])
    centre, scale = t.mean(), t.std()

    def mean(dose):
        v = (dose - centre) / scale
        return g + shape(v) + varies * other * v

    rows = slice(round(np.exp(rng.uniform(np.log(500), np.log(4000)))))
    noise = world.y - world.theta * world.t - world.g
    table = pd.DataFrame(x[rows]).assign(y=(mean(t) + noise)[rows], t=t[rows])
    result = estimate(table, **QUESTION, **models, extrapolate=True)
    below, above = ((t - 1).clip(min=0), t + 1) if kind == "count" else (t - 1e-4, t + 1e-4)
    slope, (lower, upper) = (
        np.mean((mean(above) - mean(below)) / (above - below)),
        result.confint().iloc[0],
    )
    curve = result.curve(np.unique(np.quantile(t, np.linspace(0.1, 0.9, 7), method="nearest")))
    truth = pd.Series({dose: mean(dose).mean() for dose in curve.coef.dropna().index})
    pointwise, joint = (
        truth.between(*curve.confint(joint=joint).dropna().to_numpy().T) for joint in (False, True)
    )
    yield {
        "situation": situation,
        "slope": lower <= slope <= upper,
        "pointwise": pointwise.mean(),
        "joint": joint.all(),
        "withheld": curve.coef.isna().mean(),
    }


def describe_random(runs: pd.DataFrame) -> pd.Series:
    figures = {f"{name}, %": share(runs[name]) for name in ("slope", "pointwise", "joint")}
    return pd.Series(figures | {"doses withheld, %": f"{100 * runs.withheld.mean():.1f}"})


def run_published(rows: int, seed: int):
    """Colangelo and Lee's design, whose mean outcome at the dose 0 is 0."""
    rng = np.random.default_rng([seed, rows])
    white = rng.normal(size=(rows, 101))
    x = (white[:, 1:] + white[:, :-1]) / np.sqrt(2)
    q = x @ np.arange(1, 101) ** -2.0
    t = norm.cdf(3 * q) - 0.5 + 0.75 * rng.normal(size=rows)
    y = 1.2 * t + t**2 + t * x[:, 0] + 1.2 * q + (0.5 + norm.cdf(x[:, 0])) * rng.normal(size=rows)
    point = estimate(pd.DataFrame(x).assign(y=y, t=t), **QUESTION).curve([0]).to_frame().iloc[0]
    yield {"rows": rows, "error": point.coef, "holds": point.lower <= 0 <= point.upper}


def describe_published(runs: pd.DataFrame) -> pd.Series:
    figures = {"RMSE": with_error(runs.error), "covers, %": share(runs.holds)}
    return pd.Series({"runs": len(runs), **figures})


SITUATIONS = (
    "both learnt",
    "a linear outcome model",
    "the outcome's model wrong",
    "the dose's model wrong",
    "count",
    "mass at zero",
)

if __name__ == "__main__":
    settings = options(__doc__)
    wanted = settings.only or ["random", "published"]
    if "random" in wanted:
        runs = simulate(run_random, [(name,) for name in SITUATIONS], 100, settings)
        report("doses", by(runs, ["situation"], describe_random), settings)
    if "published" in wanted:
        runs = pd.concat(
            simulate(run_published, [(rows,)], count, settings)
            for rows, count in ((1000, 200), (10_000, 60))
        )
        report("doses-published", by(runs, ["rows"], describe_published), settings)
