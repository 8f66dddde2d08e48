"""From the Frisch-Waugh-Lovell theorem to a response that bends, in four steps."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.linear_model import LinearRegression

from augmented_dml.datasets import make_curved
from augmented_dml.learners import ResponseCurve, RLearner
from augmented_dml.reference import fwl, robinson

rng = np.random.default_rng(0)
x = rng.normal(size=(3000, 2))
figure, axes = pyplot.subplots(4, 2, figsize=(10, 12), layout="constrained")


def scatter(ax, title, t, y):
    slope, intercept = np.polyfit(t, y, 1)
    ax.scatter(t, y, s=4, color="0.5", alpha=0.4)
    ax.axline((0, intercept), slope=slope, color="black")
    ax.set_title(f"{title}: slope {slope:.2f}", loc="left")


def linear_residual(v):
    return v - LinearRegression().fit(x, v).predict(x)


def show_linear_case(row, title, t, y):
    scatter(axes[row, 0], title, t, y)
    scatter(axes[row, 1], "Linear residuals", linear_residual(t), linear_residual(y))
    result = fwl(y, t, x)
    print(f"{title}: {np.polyfit(t, y, 1)[0]:.2f} raw, {result.theta:.2f} ± {result.se:.2f} by FWL")


# 1. The effect is 2, but a confounder that raises the dose lowers the outcome just as much.
t = x[:, 0] + rng.normal(size=3000)
show_linear_case(0, "A hidden effect of 2", t, 2 * t - 4 * x[:, 0] + rng.normal(size=3000))

# 2. There is no effect. The dose and the outcome only share a cause.
show_linear_case(1, "A spurious correlation", t, 3 * x[:, 0] + rng.normal(size=3000))

# 3. The effect is 2 again, but the confounding is not linear, so the residuals must be learnt.
bend = x[:, 0] ** 2 + np.sin(2 * x[:, 1])
t = bend + rng.normal(size=3000)
y = 2 * t + 4 * bend + rng.normal(size=3000)
learnt = RLearner(model_final=LinearRegression(), random_state=0).fit(y, t, x)
scatter(axes[2, 0], "Partially linear, with linear residuals", *map(linear_residual, (t, y)))
scatter(axes[2, 1], "Learnt residuals", t - learnt.m_hat_, y - learnt.l_hat_)
result = robinson(y, t, learnt.l_hat_, learnt.m_hat_)
print(f"Partially linear: {fwl(y, t, x).theta:.2f} by FWL, {result.theta:.2f} with learners")

# 4. The response is a parabola whose shape depends on a control, so no slope describes it.
sample = make_curved(6000, random_state=0)
curve = ResponseCurve(random_state=0).fit(sample.y, sample.t, sample.x)
scatter(
    axes[3, 0], "Not linear, learnt residuals", sample.t - curve.m_hat_, sample.y - curve.l_hat_
)
curve.plot(by=2, ax=axes[3, 1]).set_title("The curve at each level of the control", loc="left")
slopes = curve.marginal_effect([-2.0, 0.0, 2.0], [[0.0, 0.0, 5.0]])
print(f"Not linear: at the doses -2, 0 and 2, the slopes of level 5 are {slopes.round(2)}")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path, default=Path(__file__).parent / "output")
output = parser.parse_args().output
output.mkdir(parents=True, exist_ok=True)
figure.savefig(output / "four-cases.png", dpi=80)
print(f"Saved {output / 'four-cases.png'}")
