"""Figures 1 to 3 of Valentin et al., drawn from our own runs on the paper's design."""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from doubleml import DoubleMLData
from matplotlib import pyplot
from sklearn.linear_model import LinearRegression

from augmented_dml import reference
from augmented_dml.datasets import exponential, make_paper, polynomial
from augmented_dml.doubleml import AugmentedPLR

TREATMENT_MODELS = {"m right": exponential(), "m wrong": LinearRegression()}
OUTCOME_MODELS = {"g right": polynomial(3), "g wrong": LinearRegression()}
CELLS = list(product(TREATMENT_MODELS, OUTCOME_MODELS))
ESTIMATORS = ("DML", "Z-estimator", "ADML")


def estimates(n, m, g, seed):
    sample = make_paper(n, random_state=seed)
    data = DoubleMLData.from_arrays(sample.x, sample.y, sample.t)
    learners = OUTCOME_MODELS[g], TREATMENT_MODELS[m]
    z, adml = (
        AugmentedPLR(data, *learners, score=score, outcome_mode="g", random_state=seed).fit()
        for score in ("IV-type", "ADML")
    )
    l_hat, m_hat = adml.predictions["ml_l"], adml.predictions["ml_m"]
    return reference.robinson(sample.y, sample.t, l_hat, m_hat).theta, z.coef[0], adml.coef[0]


def simulate(n, runs):
    """Each cell's estimates, of shape (runs, estimators)."""
    return {cell: np.array([estimates(n, *cell, seed) for seed in range(runs)]) for cell in CELLS}


def figure_1(results):
    figure, (graph, ax) = pyplot.subplots(1, 2, figsize=(10, 3.4), width_ratios=(1, 3))
    nodes = {"X": (0.5, 0.85), "T": (0.12, 0.2), "Y": (0.88, 0.2)}
    for name, at in nodes.items():
        graph.text(*at, name, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white"})
    for start, end, label in (("X", "T", "m"), ("X", "Y", "g"), ("T", "Y", "θ")):
        arrow = {"arrowstyle": "->", "shrinkA": 14, "shrinkB": 14}
        graph.annotate("", nodes[end], nodes[start], arrowprops=arrow)
        graph.text(*np.mean([nodes[start], nodes[end]], axis=0), label, backgroundcolor="white")
    graph.axis("off")
    for cell, draws in results.items():
        ax.hist(draws[:, 0], bins=20, density=True, alpha=0.7, label=", ".join(cell))
    ax.axvline(0.5, color="black", linestyle="--")
    ax.set(xlabel="estimate by partialling out", yticks=[])
    ax.legend(frameon=False)
    return figure


def boxes(by_size):
    """A row of the four cells for each sample size."""
    size = (11, 2.9 * len(by_size))
    figure, axes = pyplot.subplots(len(by_size), 4, figsize=size, sharey="row", squeeze=False)
    for (n, results), row in zip(by_size.items(), axes, strict=True):
        row[0].set_ylabel(f"estimate, n = {n:,}")
        for (cell, draws), ax in zip(results.items(), row, strict=True):
            ax.boxplot(draws, tick_labels=ESTIMATORS, showfliers=False, medianprops={"color": "k"})
            ax.axhline(0.5, color="tab:red", linestyle="--", linewidth=1)
            ax.set_title(", ".join(cell))
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="the paper uses 1,000")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "output")
    settings = parser.parse_args()
    settings.output.mkdir(parents=True, exist_ok=True)

    large = simulate(10_000, settings.runs)
    small = {n: simulate(n, settings.runs) for n in (50, 500, 5000)}
    for number, figure in enumerate((figure_1(large), boxes({10_000: large}), boxes(small)), 1):
        figure.tight_layout()
        figure.savefig(settings.output / f"figure-{number}.png", dpi=100)
    print(f"Saved three figures in {settings.output}")
