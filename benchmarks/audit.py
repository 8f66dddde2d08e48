"""How often the audit's verdict and its separate findings are right."""

from functools import partial

import numpy as np
import pandas as pd
from common import as_data, by, options, report, share, simulate
from doubleml import DoubleMLPLR
from econml.dml import LinearDML
from scipy import special
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from augmented_dml import audit, datasets
from augmented_dml.datasets import Sample, exponential, polynomial

RUNS = 40
OLS = LinearRegression()


def terms(function):
    return make_pipeline(FunctionTransformer(function), LinearRegression())


def paper_terms(x):
    return np.hstack([x, x**2, x**3, np.exp(x)])


def smooth_terms(x):
    bends = [np.abs(x[:, 0]), np.sin(2 * x[:, 1]), x[:, 0] ** 2, x[:, 0] * x[:, 2]]
    return np.column_stack([x, *bends])


def step_terms(x):
    return np.column_stack([x[:, 0] > 0.3, x[:, 1] > -0.8, (x[:, 2] > 0) & (x[:, 3] < 0.9)]) * 1.0


def simple(seed, *, n=1000, bend=0.0, odds=None, t_noise=1.0, tails=None, groups=None) -> Sample:
    """Linear but for ``bend`` times a square in both m and g; ``odds`` makes T binary."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    m, g = x[:, 0] + bend * x[:, 1] ** 2, x[:, 0] + x[:, 2] + bend * x[:, 1] ** 2
    t = m + t_noise * rng.normal(size=n)
    if odds is not None:
        t = rng.binomial(1, special.expit(odds * x[:, 0])).astype(float)
    noise = rng.normal(size=n) if tails is None else rng.standard_t(tails, size=n)
    labels = None if groups is None else np.arange(n) % groups
    return Sample(0.5 * t + g + noise, t, x, 0.5, m, g, groups=labels)


def sized(maker, *sizes, **settings):
    return lambda seed: maker(*sizes, random_state=seed, **settings)


SMOOTH = terms(smooth_terms)
# Each row: the design, the outcome and treatment learners, and whether both are right.
VERDICTS = {
    "paper, right": (sized(datasets.make_paper, 1000), terms(paper_terms), exponential(), True),
    "smooth, right": (sized(datasets.make_smooth, 1000), SMOOTH, SMOOTH, True),
    "steps, right": (sized(datasets.make_steps, 1000), *[terms(step_terms)] * 2, True),
    "clustered, right": (sized(datasets.make_clustered, 50, 20), SMOOTH, SMOOTH, True),
    "noisy, right (lasso)": (sized(datasets.make_linear, 500), *[LassoCV(cv=3)] * 2, True),
    "noisy, right (66 terms)": (sized(datasets.make_linear, 500), *[polynomial(2)] * 2, True),
    "binary, right": (lambda s: simple(s, odds=0.8), polynomial(3), LogisticRegression(), True),
    "paper, wrong m": (sized(datasets.make_paper, 1000), polynomial(3), OLS, False),
    "smooth, both linear": (sized(datasets.make_smooth, 1000), OLS, OLS, False),
    "steps, both linear": (sized(datasets.make_steps, 1000), OLS, OLS, False),
    "clustered, both linear": (sized(datasets.make_clustered, 50, 20), OLS, OLS, False),
    "slight bend, both linear": (lambda s: simple(s, bend=0.25), OLS, OLS, False),
}
TREES = ExtraTreesRegressor(10, min_samples_leaf=20)
# Each row: the finding, whether it should fire, the design and the learner.
FINDINGS = {
    "clusters, none real": ("ignored clusters", False, lambda s: simple(s, groups=50), OLS),
    "clusters": ("ignored clusters", True, sized(datasets.make_clustered, 50, 20), SMOOTH),
    "1% of T left": ("little treatment variation", True, lambda s: simple(s, t_noise=0.1), OLS),
    "steep propensity": ("poor overlap", True, lambda s: simple(s, odds=4.0), OLS),
    "t(1.5) noise": ("a few rows carry the variance", True, lambda s: simple(s, tails=1.5), OLS),
    "unseeded trees": ("unseeded learners", True, simple, TREES),
    "a bend in both": ("both models miss the same thing", True, partial(simple, bend=0.5), OLS),
    "parabola by level": ("", True, sized(datasets.make_curved, 2000), OLS),
}
# Where the right-model designs above are free of each problem.
SHAPES = ("the response bends", "the effect varies")
QUIET = {
    "little treatment variation": lambda design: "paper" not in design,
    "poor overlap": lambda design: "binary" in design,
    "a few rows carry the variance": lambda design: "right" in design,
    "unseeded learners": lambda design: True,
    "the response bends": lambda design: "binary" not in design,
    "the effect varies": lambda design: True,
    "both models miss the same thing": lambda design: "both linear" not in design,
}


def audited(sample: Sample, g, m, seed: int):
    np.random.seed(seed)
    return audit(DoubleMLPLR(as_data(sample), g, m).fit(), random_state=seed).effects[0]


def run_verdict(design: str, seed: int):
    maker, g, m, right = VERDICTS[design]
    sample = maker(seed)
    effect = audited(sample, g, m, seed)
    yield {
        "design": design,
        "right": right,
        "bias": (effect.reported.estimate - sample.theta) / effect.reported.se,
        "verdict": effect.verdict,
        **{check.name: check.fired for check in effect.checks},
    }


def run_finding(design: str, seed: int):
    name, expected, maker, learner = FINDINGS[design]
    sample = maker(seed)
    if sample.groups is None:
        effect = audited(sample, learner, learner, seed)
    else:
        data = {"Y": sample.y, "T": sample.t, "W": sample.x, "groups": sample.groups}
        fit = LinearDML(model_y=learner, model_t=learner, random_state=seed).fit(**data)
        effect = audit(fit, **data, random_state=seed).effects[0]
    for check in effect.checks:
        if check.name == name or (not name and check.name in SHAPES):
            yield {"finding": check.name, "design": design, "real": expected, "fired": check.fired}


def describe(runs: pd.DataFrame) -> pd.Series:
    verdicts = {f"{v}, %": share(runs.verdict == v) for v in ("sensitive", "inconclusive")}
    return pd.Series({"runs": len(runs), "mean bias, SEs": f"{runs.bias.mean():.1f}", **verdicts})


def rates(runs: pd.DataFrame) -> pd.Series:
    quiet, real = runs[~runs.real], runs[runs.real]
    return pd.Series(
        {
            "runs without it": len(quiet),
            "false alarms, %": share(quiet.fired),
            "worst design, %": f"{100 * quiet.groupby('design').fired.mean().max():.1f}",
            "design with it": ", ".join(real.design.unique()),
            "fires, %": share(real.fired),
        }
    )


if __name__ == "__main__":
    settings = options(__doc__)
    runs = simulate(run_verdict, [(design,) for design in VERDICTS], RUNS, settings)
    pooled = [runs[runs.right].assign(design="all right models")]
    pooled.append(runs[~runs.right & (runs.bias.abs() >= 3)].assign(design="all runs 3 SEs off"))
    report("audit", by(pd.concat([runs, *pooled]), ["design"], describe), settings)

    quiet = [
        pd.DataFrame({"finding": name, "design": runs.design, "real": False, "fired": runs[name]})[
            runs.design.map(applies)
        ]
        for name, applies in QUIET.items()
    ]
    aimed = simulate(run_finding, [(design,) for design in FINDINGS], RUNS * 2 // 3, settings)
    report("findings", by(pd.concat([aimed, *quiet]), ["finding"], rates), settings)
