"""ResponseCurve against a three-booster recipe and a single booster, within the support."""

import numpy as np
import pandas as pd
from common import by, options, report, simulate
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

from augmented_dml.datasets import curved_response
from augmented_dml.learners import ResponseCurve

RUNS, ROWS, TEST_ROWS = 20, 3000, 2000
BOOSTER = LGBMRegressor(n_estimators=300, max_depth=6, verbose=-1, n_jobs=1)
RESPONSES = {
    "parabola by level": curved_response,
    "saturating": lambda t, x: 3 * np.tanh(t) * (1 + 0.4 * x[:, 1]) + x[:, 0] ** 2,
    "wave": lambda t, x: 2 * np.sin(t + 0.5 * x[:, 0]) + np.abs(x[:, 1]) + 0.2 * x[:, 2],
    "threshold": lambda t, x: (1 + (x[:, 2] > 5)) * (t > 0.5) + np.maximum(t - 1, 0) + x[:, 0],
}


def draw(rng, n):
    x = np.column_stack([rng.normal(size=(n, 2)), rng.integers(1, 10, size=n)])
    return np.tanh(x[:, 0]) + 0.5 * x[:, 1] + 1.5 * rng.normal(size=n), x


def recipe(y, t, x, new_t, new_x):
    """Boosters for the outcome, the treatment, and one residual on x and the other."""
    y_left, t_left = (v - cross_val_predict(BOOSTER, x, v, cv=5) for v in (y, t))
    final = clone(BOOSTER).fit(np.column_stack([x, t_left]), y_left)
    l_hat, m_hat = (clone(BOOSTER).fit(x, v).predict(new_x) for v in (y, t))
    return l_hat + final.predict(np.column_stack([new_x, new_t - m_hat]))


def run(name, seed):
    rng, response = np.random.default_rng(seed), RESPONSES[name]
    t, x = draw(rng, ROWS)
    y = response(t, x) + rng.normal(size=ROWS)
    curve = ResponseCurve(random_state=seed).fit(y, t, x)

    # New units get doses that ignore their controls, and count where the data support them.
    new_t, new_x = rng.uniform(-4, 4, TEST_ROWS), draw(rng, TEST_ROWS)[1]
    inside = curve.in_support(new_t, new_x)
    new_t, new_x = new_t[inside], new_x[inside]
    single = clone(BOOSTER).fit(np.column_stack([x, t]), y)
    predictions = {
        "ResponseCurve": curve.predict(new_t, new_x),
        "recipe": recipe(y, t, x, new_t, new_x),
        "one booster": single.predict(np.column_stack([new_x, new_t])),
    }
    truth = response(new_t, new_x)
    band, population = curve.average_curve().query("supported"), draw(rng, 200_000)[1]
    means = np.array([np.mean(response(dose, population)) for dose in band.t])
    yield {
        "design": name,
        **{key: np.sqrt(np.mean((p - truth) ** 2)) for key, p in predictions.items()},
        "band covers, %": 100 * np.mean((band.lower <= means) & (means <= band.upper)),
    }


def describe(runs: pd.DataFrame) -> pd.Series:
    runs = runs.assign(**{"ratio to recipe": runs.ResponseCurve / runs.recipe})
    digits = {name: 1 if "%" in name else 3 for name in runs}
    return pd.Series(
        {c: f"{runs[c].mean():.{d}f} ± {runs[c].sem():.{d}f}" for c, d in digits.items()}
    )


if __name__ == "__main__":
    settings = options(__doc__)
    runs = simulate(run, [(name,) for name in RESPONSES], RUNS, settings)
    report("curves", by(runs, ["design"], describe), settings)
