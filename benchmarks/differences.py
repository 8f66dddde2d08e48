"""The accuracy and coverage of ``did``."""

import numpy as np
import pandas as pd
from common import by, options, report, rmse, share, simulate

from augmented_dml import did

ROLES = {"outcome": "y", "start": "start", "unit": "unit", "time": "time"}
LINEAR = {"model_y": "linear", "model_t": "linear"}


def long(y: np.ndarray, **of_units) -> pd.DataFrame:
    """From an outcome of units by periods, which are numbered from 1."""
    unit, period = np.indices(y.shape).reshape(2, -1)
    own = {name: values[unit] for name, values in of_units.items()}
    return pd.DataFrame({"y": y.ravel(), "unit": unit, "time": period + 1, **own})


def run_published(design: int, seed: int):
    """Sant'Anna and Zhao's (2020) four designs, which have no effect."""
    rng = np.random.default_rng([seed, design])
    u = a, b, c, d = rng.normal(size=(4, 1000))
    z = np.array([np.exp(a / 2), b / (1 + np.exp(a)), (0.6 + a * c / 25) ** 3, (20 + a + d) ** 2])
    z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
    trend = 210 + [27.4, 13.7, 13.7, 13.7] @ (z if design < 3 else u)
    odds = 0.75 * ([-1, 0.5, -0.25, -0.1] @ (z if design % 2 else u))
    y = np.outer(trend, [1, 2]) + rng.normal(size=(1000, 2))
    table = long(y, start=2 * (odds > rng.logistic(size=1000)), **dict(zip("abcd", z, strict=True)))
    row = did(table, **ROLES, controls=[*"abcd"]).to_frame().iloc[0]
    yield {"design": design, "error": row.coef, "holds": row.lower <= 0 <= row.upper}


def describe_published(runs: pd.DataFrame) -> pd.Series:
    return pd.Series({"RMSE": f"{rmse(runs.error):.3f}", "covers, %": share(runs.holds)})


def staggered(rng, n: int, periods: int, bends: str, states: int = 0) -> pd.DataFrame:
    """The effect is 1 + e / 2 at event time e. ``bends`` names what is not linear."""
    state = rng.integers(states, size=n) if states else np.arange(n)
    x = (rng.normal(size=(state.max() + 1, 3))[state] + 2 * rng.normal(size=(n, 3))) / np.sqrt(5)
    bent = np.sin(rng.uniform(1, 2) * x[:, 0]) + rng.uniform(0.5, 1) * np.abs(x[:, 1])
    line = x @ rng.uniform(0.2, 0.6, 3)
    odds = bent - 0.7 if "adoption" in bends else line
    odds = np.zeros(states) if states else odds
    adopts = odds > rng.logistic(size=len(odds))
    start = (adopts * rng.integers(periods // 2 + 1, periods + 1, len(odds)))[state]
    times = np.arange(1, periods + 1)
    event = np.where(start[:, None] > 0, times - start[:, None], -1)
    y = np.outer(bent if "trends" in bends else line, times / 2) + rng.normal(size=(n, periods))
    y += rng.normal(size=(state.max() + 1, periods)).cumsum(axis=1)[state] / 2
    y += (event >= 0) * (1 + event / 2) + start[:, None]
    return long(y, start=start, state=state, a=x[:, 0], b=x[:, 1], c=x[:, 2])


SITUATIONS = {
    "both bend, the default": ("adoption, trends", {}),
    "adoption bends, linear models": ("adoption", LINEAR),
    "trends bend, linear models": ("trends", LINEAR),
    "30 to 50 clusters, linear models": ("", LINEAR | {"cluster": "state"}),
}


def run_staggered(situation: str, seed: int):
    rng, (bends, settings) = np.random.default_rng([seed, 3]), SITUATIONS[situation]
    states = rng.integers(30, 51) if "cluster" in settings else 0
    table = staggered(rng, rng.integers(600, 1500), rng.integers(4, 7), bends, states)
    result = did(table, **ROLES, controls=[*"abc"], **settings)
    # Every cohort is equally likely.
    last = table.time.max()
    events = np.concatenate([np.arange(k + 1) for k in range(last - last // 2)])
    truth, (lower, upper) = 1 + events.mean() / 2, result.confint().iloc[0]
    band = result.by("event").confint(joint=True)
    path = (band.index >= 0) * (1 + band.index / 2)
    yield {
        "situation": situation,
        "holds": lower <= truth <= upper,
        "band": ((band.lower <= path) & (path <= band.upper)).all(),
        "alarm": result.pretrends.p_value < 0.05,
    }


def describe_staggered(runs: pd.DataFrame) -> pd.Series:
    names = {"holds": "covers, %", "band": "the band covers, %", "alarm": "false alarms, %"}
    return pd.Series({title: share(runs[name]) for name, title in names.items()})


TABLES = {
    "did-published": (run_published, "design", range(1, 5), 200, describe_published),
    "did-staggered": (run_staggered, "situation", SITUATIONS, 500, describe_staggered),
}

if __name__ == "__main__":
    settings = options(__doc__)
    for name in settings.only or TABLES:
        run, key, cells, count, describe = TABLES[name]
        runs = simulate(run, [(cell,) for cell in cells], count, settings)
        report(name, by(runs, [key], describe), settings)
