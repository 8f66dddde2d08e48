"""Coverage and precision in experiments."""

import numpy as np
import pandas as pd
from common import by, options, report, share, simulate
from random_designs import random_design

from augmented_dml import estimate
from augmented_dml.errors import DeclinedError

LINEAR = {"model_y": "linear", "model_t": "linear"}
QUESTION = {"outcome": "y", "treatment": "arm", "controls": ["a", "b"], "baseline": 0}
# Each arm multiplies the mean outcome by this.
RATIOS = np.array([1, 1.2, 1.5])


def outcome(rng, kind: str, mean: np.ndarray) -> np.ndarray:
    """With this mean, or for a rare event, a fiftieth of it."""
    n = len(mean)
    if kind == "rare":
        return 1.0 * (rng.random(n) < mean / 50)
    if kind == "normal":
        return mean + rng.normal(size=n) / 2
    skewed = mean * rng.lognormal(-0.5, 1, n)
    return skewed if kind == "skewed" else 10 * skewed * (rng.random(n) < 0.1)


def bend(a):
    """Of a uniform control from -1 to 1, with a mean of 0."""
    return 2 * np.abs(a) - 1


def assigned(rng, design: str):
    """The controls, each row's level, the arms, and what the analyst says of them."""
    if design in ("outcome model wrong", "chances wrong", "both bend, the default"):
        a, b = rng.uniform(-1, 1, (2, 3000))
        pull, level = (
            a if design == right else bend(a) for right in ("outcome model wrong", "chances wrong")
        )
        arm = (np.outer(pull, [0, 0.8, -0.6]) + rng.gumbel(size=(3000, 3))).argmax(axis=1)
        return {"a": a, "b": b}, 1 + level / 2, arm, {} if "default" in design else LINEAR
    sizes, arms, size = {
        "pairs": ([2] * 150, 2, 1),
        "blocks of 6": ([6] * 60, 3, 1),
        "pairs among larger blocks": ([2] * 60 + [3] * 20 + [8] * 10 + [60] * 2, 2, 1),
        "weighted blocks of 4": ([4] * 100, 2, 1),
        "60 clusters": ([60], 3, 12),
        "30 pairs of clusters": ([2] * 30, 2, 12),
    }[design]
    block = np.repeat(np.arange(len(sizes)), sizes)
    arm = np.concatenate([rng.permutation(count) % arms for count in sizes])
    unit = np.repeat(np.arange(len(arm)), rng.integers(size // 2 + 1, size * 3 // 2 + 1, len(arm)))
    a, b = rng.uniform(-1, 1, (2, len(unit)))
    level = 1 + bend(a) / 3 + rng.uniform(-0.2, 0.2, len(arm))[unit]
    level += rng.uniform(-0.4, 0.4, len(sizes))[block[unit]] * (len(sizes) > 1)
    settings = {"blocks": "block", "cluster": "unit" if size > 1 else None}
    columns = {"a": a, "b": b, "block": block[unit], "unit": unit}
    if design.startswith("weighted"):
        columns["w"], settings["weights"] = rng.choice([1, 4], len(unit)), "w"
        level *= np.where(columns["w"] == 4, 1.2, 0.2)
    return columns, level, arm[unit], settings


def holds(result, truth) -> float:
    bounds = result.confint().to_numpy()
    return np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))


def run_coverage(design: str, kind: str, seed: int):
    rng = np.random.default_rng([seed, 22])
    columns, level, arm, settings = assigned(rng, design)
    table = pd.DataFrame(columns).assign(arm=arm, y=outcome(rng, kind, level * RATIOS[arm]))
    result, ratios = estimate(table, **QUESTION, **settings), RATIOS[1 : arm.max() + 1]
    effect = holds(result, (ratios - 1) / (50 if kind == "rare" else 1))
    try:
        lift = holds(result.lift(), ratios - 1)
    except DeclinedError:
        lift = np.nan
    yield {"design": design, "outcome": kind, "effect": effect, "lift": lift}


def describe_coverage(runs: pd.DataFrame) -> pd.Series:
    lifts = runs.lift.dropna()
    figures = {"effects, %": share(runs.effect), "lifts and ratios, %": share(lifts)}
    return pd.Series({"runs": len(runs), **figures, "lifts declined": len(runs) - len(lifts)})


def run_joint(seed: int):
    """Ten outcomes that share half of their noise. The first arm moves none."""
    rng = np.random.default_rng([seed, 23])
    (a, b), arm = rng.normal(size=(2, 900)), rng.integers(3, size=900)
    y = (rng.normal(size=900) + np.abs(a) + (arm == 2))[:, None] + rng.normal(size=(900, 10))
    table = pd.DataFrame(y).add_prefix("y").assign(a=a, b=b, arm=arm)
    result = estimate(table, **QUESTION | {"outcome": [*table][:10]}, **LINEAR)
    band, truth = result.confint(joint=True), np.tile([0, 1], 10)
    yield {
        "joint intervals cover, %": ((band.lower <= truth) & (truth <= band.upper)).all(),
        "any false alarm, %": (result.adjusted_p_value[truth == 0] < 0.05).any(),
    }


def run_compliers(strength: float, seed: int):
    rng = np.random.default_rng([seed, 24])
    (a, b), kind = rng.uniform(-1, 1, (2, 1500)), rng.random(1500)
    z = 1 * (bend(a) > rng.logistic(size=1500))
    t = 1 * ((kind < 0.2) | ((kind < 0.2 + strength) & (z == 1)))
    y = t + bend(a) + 2 * (kind < 0.2) + rng.normal(size=1500)
    table = pd.DataFrame({"y": y, "arm": t, "z": z, "a": a, "b": b})
    result = estimate(table, **QUESTION, instruments="z", estimand="late")
    yield {"compliers": strength, "holds": holds(result, 1)}


def run_precision(controls: str, seed: int):
    """A random design's g and noise, on 5,000 rows, with a fair coin."""
    sample, rng = random_design(seed, rows=5000), np.random.default_rng([seed, 25])
    g, t = sample.g * (controls == "bend"), rng.integers(2, size=5000)
    noise = sample.y - sample.theta * sample.t - sample.g
    table = pd.DataFrame(sample.x).assign(y=g + noise, t=t)
    asked = {"outcome": "y", "treatment": "t", "propensity": 0.5}
    oracle = noise[t == 1].mean() - noise[t == 0].mean()
    ways = {"default": {}, "linear": {"model_y": "linear"}, "no controls": {"controls": []}}
    for name, settings in ways.items():
        result = estimate(table, **asked, **{"controls": ...} | settings)
        excess = (result.coef["t"] - oracle) ** 2 / (4 * noise.var() / 5000)
        yield {"controls": controls, "models": name, "excess": excess, "holds": holds(result, 0)}


def describe_precision(runs: pd.DataFrame) -> pd.Series:
    """The oracle is efficient, so any other's variance is its own plus that of their gap."""
    error = runs.excess.std() / np.sqrt(len(runs))
    ratio = f"{1 + runs.excess.mean():.3f} ± {error:.3f}"
    return pd.Series({"variance over the oracle's": ratio, "covers, %": share(runs.holds)})


LEARNT = [
    (design, kind)
    for design in ("outcome model wrong", "chances wrong")
    for kind in ("skewed", "mostly zero", "rare")
]
KNOWN = (
    "pairs",
    "blocks of 6",
    "pairs among larger blocks",
    "weighted blocks of 4",
    "60 clusters",
    "30 pairs of clusters",
)
CELLS = [*LEARNT, ("both bend, the default", "skewed"), *((design, "normal") for design in KNOWN)]

if __name__ == "__main__":
    settings = options(__doc__)
    wanted = settings.only or ["coverage", "joint", "compliers", "precision"]
    if "coverage" in wanted:
        runs = simulate(run_coverage, CELLS, 400, settings)
        report("experiments", by(runs, ["design", "outcome"], describe_coverage), settings)
    if "joint" in wanted:
        runs = simulate(run_joint, [()], 1000, settings)
        report("experiments-joint", runs.agg(share).to_frame().T, settings)
    if "compliers" in wanted:
        runs = simulate(run_compliers, [(0.5,), (0.05,)], 200, settings)
        covers = by(runs, ["compliers"], lambda own: pd.Series({"covers, %": share(own.holds)}))
        report("experiments-compliers", covers, settings)
    if "precision" in wanted:
        runs = simulate(run_precision, [("bend",), ("useless",)], 100, settings)
        report(
            "experiments-precision", by(runs, ["controls", "models"], describe_precision), settings
        )
