"""The table of cases. A new feature usually adds a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from augmented_dml import datasets
from augmented_dml._core.averages import Estimand, Scope
from augmented_dml._core.scores import CELLS, OutcomeMode, ScoreName
from augmented_dml._learning.foreign.estimators import Estimator
from augmented_dml._requirements import Host
from augmented_dml.datasets import Sample, polynomial

ROWS = 400
# What has no adapter is run through ``estimate`` or ``did``.
Route = Host | Literal["estimate", "did"]


def _two_way() -> Sample:
    sample = datasets.make_clustered(20, 20, random_state=0)
    assert sample.groups is not None
    second = np.arange(len(sample.y)) % 10
    shock = np.random.default_rng(0).normal(size=(10, 2))[second]
    groups = np.column_stack([sample.groups, second])
    return replace(sample, y=sample.y + shock[:, 0], t=sample.t + shock[:, 1], groups=groups)


def _weighted_clusters() -> Sample:
    sample = datasets.make_clustered(30, 14, random_state=0)
    assert sample.groups is not None
    # Merging some clusters makes their sizes unequal.
    return replace(sample, groups=sample.groups.clip(min=3), weights=np.exp(sample.x[:, 1] / 2))


def _weighted_panel() -> Sample:
    sample = datasets.make_panel(60, 6, missing=0.3, random_state=0)
    return replace(sample, weights=np.exp(sample.x[:, 1] / 2))


def _rough_panel() -> Sample:
    """Each pair of two controls' values has a level of its own, which the search cannot follow."""
    rng = np.random.default_rng(0)
    units, periods = np.indices((200, 4)).reshape(2, -1)
    x = rng.integers(9, size=(800, 2))
    level = 2 * rng.normal(size=(9, 9))[x[:, 0], x[:, 1]]
    t = level + rng.normal(size=200)[units] + rng.normal(size=800)
    y = t / 2 + level + rng.normal(size=800)
    weights = rng.uniform(0.5, 2, 800)
    return Sample(y, t, 1.0 * x, 0.5, level, level, groups=units, periods=periods, weights=weights)


def _sampled_programme() -> Sample:
    sample = datasets.make_programme(600, clusters=60, random_state=0)
    return replace(sample, weights=np.exp(sample.x[:, 2] / 2))


def _sampled_instruments() -> Sample:
    sample = datasets.make_instrumented(ROWS, instruments=2, clusters=40, random_state=0)
    return replace(sample, weights=np.exp(sample.x[:, 2] / 2))


def _instrumented_panel() -> Sample:
    sample = datasets.make_instrumented(ROWS, clusters=80, random_state=0)
    return replace(sample, periods=np.arange(ROWS) // 80)


def _adoption(*, is_sampled: bool) -> Sample:
    """Two cohorts in four periods. If sampled, some rows are missing, and all have weights."""
    rng, (units, periods) = np.random.default_rng(0), np.indices((300, 4)).reshape(2, -1)
    x = rng.normal(size=(300, 2))[units] + rng.normal(size=(1200, 2)) / 4
    start = np.where(x[::4, 0] > rng.logistic(size=300), rng.integers(2, 4, 300), np.inf)[units]
    t, g = 1.0 * (periods >= start), periods * np.abs(x).sum(axis=1)
    y, kept = t + g + rng.normal(size=1200), rng.random(1200) > 0.1 * is_sampled
    weights = np.exp(x[kept, 1] / 4) if is_sampled else None
    sample = Sample(y[kept], t[kept], x[kept], 1.0, t[kept], g[kept], weights=weights)
    return replace(sample, groups=units[kept], periods=periods[kept])


def _experiment(arms: int) -> Sample:
    """``m`` has each arm's chance. Of two arms, the second is an offer that some take up."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, arms))
    odds, g = np.exp(x / 2), np.abs(x).sum(axis=1)
    arm = 1.0 * (x / 2 + rng.gumbel(size=x.shape)).argmax(axis=1)
    t = arm if arms > 2 else 1.0 * (3 * arm - 1.5 > rng.logistic(size=600))
    sample = Sample(t + g + rng.normal(size=600), t, x, 1.0, odds / odds.sum(axis=1)[:, None], g)
    return sample if arms > 2 else replace(sample, z=arm)


DESIGNS: dict[str, Callable[[], Sample]] = {
    "paper": partial(datasets.make_paper, ROWS, random_state=0),
    "smooth": partial(datasets.make_smooth, ROWS, random_state=0),
    "sparse": partial(datasets.make_sparse, ROWS, controls=30, random_state=0),
    "binary": partial(datasets.make_binary, ROWS, random_state=0),
    "clusters": partial(datasets.make_clustered, 25, 16, random_state=0),
    "two-way clusters": _two_way,
    "weights": partial(datasets.make_weighted, ROWS, random_state=0),
    "weights and clusters": _weighted_clusters,
    "panel": partial(datasets.make_panel, 60, 5, random_state=0),
    "weighted, unbalanced panel": _weighted_panel,
    "varying": partial(datasets.make_varying, ROWS, random_state=0),
    "two treatments": partial(datasets.make_two_treatments, ROWS, random_state=0),
    "an instrument": partial(datasets.make_instrumented, ROWS, random_state=0),
    "a useless instrument": partial(datasets.make_instrumented, ROWS, strength=0, random_state=0),
    "three instruments": partial(datasets.make_instrumented, ROWS, instruments=3, random_state=0),
    "weighted, clustered instruments": _sampled_instruments,
    "instrumented panel": _instrumented_panel,
    "programme": partial(datasets.make_programme, 600, random_state=0),
    "rough, weighted panel": _rough_panel,
    "small programme": partial(datasets.make_programme, 200, random_state=0),
    "weighted, clustered programme": _sampled_programme,
    "three arms": partial(_experiment, 3),
    "an offer": partial(_experiment, 2),
    "adoption": partial(_adoption, is_sampled=False),
    "weighted, unbalanced adoption": partial(_adoption, is_sampled=True),
    "three levels": partial(datasets.make_levels, ROWS, random_state=0),
}

LEARNERS: dict[str, Estimator] = {
    "mean": DummyRegressor(),
    "zero": DummyRegressor(strategy="constant", constant=0.0),
    "linear": LinearRegression(),
    "cubic": polynomial(3),
    "exponential": datasets.exponential(),
    "ridge": make_pipeline(PolynomialFeatures(2), Ridge(alpha=20.0)),
    "lasso": Lasso(alpha=0.15, tol=1e-12, max_iter=100_000),
    "neighbours": KNeighborsRegressor(10),
    "nearest": KNeighborsRegressor(2, weights="distance"),
    "tree": DecisionTreeRegressor(min_samples_leaf=15, random_state=0),
    "logistic": LogisticRegression(tol=1e-10, max_iter=1000),
}


@dataclass(frozen=True)
class Case:
    """A design, the learners of g and of m, a score and a mode, by name.

    With ``"auto"`` for both learners, it is the default of ``estimate``. With ``"known"`` for m,
    it is an experiment.
    """

    design: str
    g: str
    m: str
    score: ScoreName = "ADML"
    mode: OutcomeMode = "auto"
    repetitions: int = 1
    effect: Literal["constant", "varying"] = "constant"
    hosts: tuple[Route, ...] = ("doubleml", "econml")
    pool: tuple[str, ...] = ()
    estimand: Estimand = "weighted"
    scope: Scope = "population"

    @property
    def id(self) -> str:
        """A readable name."""
        name = f"{self.design}, g {self.g}, m {self.m}, {self.score} ({self.mode})"
        if self.estimand != "weighted":
            name = f"{self.design}, g {self.g}, m {self.m}, {self.estimand} in the {self.scope}"
        if self.pool:
            name += f", pool of {' and '.join(self.pool)}"
        if self.repetitions > 1:
            name += f", {self.repetitions} splits"
        return name if self.effect == "constant" else f"{name}, varying effect"

    @property
    def pool_option(self) -> list[Estimator] | None:
        """The adapters' ``pool``."""
        return [LEARNERS[name] for name in self.pool] or None

    @property
    def sample(self) -> Sample:
        """The case's data."""
        return DESIGNS[self.design]()


def _every_cell(design: str, g: str, m: str) -> list[Case]:
    return [Case(design, g, m, score, mode) for score, mode in CELLS]


_PROGRAMMES: list[tuple[str, str, Literal["constant", "varying"]]] = [
    ("programme", "neighbours", "constant"),
    ("programme", "tree", "varying"),
    ("weighted, clustered programme", "tree", "constant"),
]

_DEFAULTS = (
    *("paper", "binary", "weights and clusters", "two-way clusters"),
    *("weighted, unbalanced panel", "an instrument", "instrumented panel"),
    "rough, weighted panel",
)

CASES: tuple[Case, ...] = (
    *_every_cell("paper", "cubic", "linear"),
    *_every_cell("binary", "cubic", "logistic"),
    *_every_cell("smooth", "tree", "linear"),
    *_every_cell("weights", "ridge", "linear"),
    Case("paper", "linear", "exponential"),
    Case("paper", "cubic", "exponential"),
    Case("paper", "linear", "linear"),
    Case("paper", "neighbours", "linear"),
    Case("smooth", "tree", "tree"),
    Case("smooth", "nearest", "nearest"),
    Case("smooth", "nearest", "nearest", "IV-type", "g"),
    Case("clusters", "nearest", "nearest", repetitions=2),
    Case("varying", "nearest", "nearest", effect="varying"),
    Case("smooth", "cubic", "mean"),
    Case("smooth", "cubic", "zero"),
    Case("smooth", "cubic", "zero", "ADML", "l"),
    Case("sparse", "lasso", "linear"),
    Case("sparse", "lasso", "lasso", "IV-type", "g"),
    Case("clusters", "cubic", "linear"),
    Case("clusters", "tree", "linear", "IV-type", "g"),
    Case("clusters", "cubic", "linear", "ADML", "l"),
    Case("two-way clusters", "ridge", "linear", hosts=("doubleml",)),
    Case("weights and clusters", "ridge", "linear"),
    Case("weights and clusters", "lasso", "linear", "IV-type", "auto"),
    Case("smooth", "tree", "linear", repetitions=3),
    Case("clusters", "cubic", "linear", repetitions=2),
    Case("smooth", "lasso", "linear", "IV-type", "g", repetitions=2),
    Case("two treatments", "cubic", "linear"),
    Case("two treatments", "tree", "linear", "IV-type", "g"),
    Case("three levels", "cubic", "linear", hosts=("econml",)),
    Case("varying", "cubic", "linear", effect="varying"),
    Case("varying", "lasso", "linear", effect="varying"),
    Case("varying", "cubic", "linear", "IV-type", "g", effect="varying"),
    Case("varying", "cubic", "linear", "ADML", "l", effect="varying"),
    Case("weights and clusters", "ridge", "linear", effect="varying"),
    Case("two treatments", "ridge", "linear", effect="varying", hosts=("econml",)),
    Case("paper", "linear", "linear", pool=("cubic", "exponential")),
    Case("smooth", "linear", "mean", pool=("tree", "neighbours")),
    Case("smooth", "mean", "nearest", pool=("tree",), repetitions=2),
    Case("sparse", "mean", "mean", pool=("lasso",)),
    Case("binary", "linear", "logistic", pool=("ridge", "tree")),
    Case("weights and clusters", "tree", "linear", pool=("ridge", "lasso")),
    Case("two treatments", "linear", "linear", pool=("cubic", "tree")),
    Case("varying", "tree", "linear", pool=("ridge", "lasso"), effect="varying"),
    *(Case("panel", "cubic", "linear", *cell) for cell in CELLS if cell[0] != "partialling out"),
    Case("panel", "cubic", "linear", "partialling out", hosts=("doubleml",)),
    Case("panel", "neighbours", "lasso"),
    Case("panel", "tree", "linear", repetitions=2),
    Case("panel", "ridge", "neighbours", effect="varying"),
    Case("panel", "linear", "linear", pool=("ridge", "tree")),
    Case("weighted, unbalanced panel", "ridge", "linear"),
    Case("weighted, unbalanced panel", "tree", "ridge", effect="varying"),
    Case("an instrument", "cubic", "linear"),
    Case("an instrument", "linear", "ridge"),
    Case("an instrument", "tree", "neighbours"),
    Case("a useless instrument", "cubic", "linear"),
    Case("a useless instrument", "tree", "linear"),
    Case("three instruments", "lasso", "linear"),
    Case("weighted, clustered instruments", "ridge", "tree"),
    Case("instrumented panel", "ridge", "linear"),
    Case("instrumented panel", "tree", "linear"),
    *(
        Case(design, "tree", m, effect=effect, hosts=("estimate",), estimand=estimand, scope=scope)
        for design, m, effect in _PROGRAMMES
        for estimand in get_args(Estimand)[1:]
        for scope in get_args(Scope)
    ),
    Case("three arms", "tree", "known", hosts=("estimate",), estimand="ate"),
    Case("an offer", "neighbours", "known", hosts=("estimate",), estimand="ate"),
    Case("adoption", "linear", "logistic", hosts=("did",), estimand="att"),
    Case("weighted, unbalanced adoption", "linear", "logistic", hosts=("did",), estimand="att"),
    *(Case(design, "auto", "auto", hosts=("estimate",)) for design in _DEFAULTS),
    *(
        Case(design, "auto", "auto", hosts=("estimate",), estimand=estimand, scope=scope)
        for design, scope in zip(
            ("small programme", "weighted, clustered programme"), get_args(Scope), strict=True
        )
        for estimand in get_args(Estimand)[1:]
    ),
)
