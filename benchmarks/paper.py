"""The paper's design: both hosts and the plugin, with each model right or wrong."""

from common import as_data, by, host_fits, options, report, result, simulate
from econml.dml import LinearDML
from sklearn.linear_model import LinearRegression

from augmented_dml.datasets import exponential, make_paper, polynomial
from augmented_dml.doubleml import AugmentedPLR
from augmented_dml.econml import AugmentedLinearDML

RUNS = 200
CELLS = {
    "both": (polynomial(3), exponential()),
    "only m": (LinearRegression(), exponential()),
    "only g": (polynomial(3), LinearRegression()),
    "neither": (LinearRegression(), LinearRegression()),
}


def run(n: int, seed: int):
    sample = make_paper(n, random_state=seed)
    data = as_data(sample)
    for right, (g, m) in CELLS.items():
        ours = AugmentedPLR(data, g, m, random_state=seed).fit()
        rows = {"AugmentedPLR": result(ours, sample.theta)}
        for score, model in host_fits(data, g, m, ours.smpls).items():
            rows[f"DoubleMLPLR, {score}"] = result(model, sample.theta)
        for kind in (AugmentedLinearDML, LinearDML):
            model = kind(model_y=g, model_t=m, cv=ours.smpls[0])
            effect = model.fit(sample.y, sample.t, W=sample.x).effect_inference()
            error = effect.point_estimate[0] - sample.theta
            rows[kind.__name__] = {"error": error, "se": effect.stderr[0]}
        for name, row in rows.items():
            yield {"n": n, "right": right, "estimator": name, **row}


if __name__ == "__main__":
    settings = options(__doc__)
    runs = simulate(run, [(10_000,)], RUNS, settings)
    report("paper", by(runs, ["right", "estimator"]), settings)
