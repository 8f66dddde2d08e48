"""The correction for what both models missed, on surfaces that are too rough for the search."""

import numpy as np
import pandas as pd
import pytest
from helpers import OLS, fit
from scipy.special import expit

from augmented_dml import audit, datasets, did, estimate
from augmented_dml._learning.neighbours.cells import Trees, ranked
from augmented_dml._learning.neighbours.choice import Partition, sought_partitions
from augmented_dml._learning.neighbours.comparison import Comparison
from augmented_dml._learning.neighbours.posterior import SHARES, Reading
from augmented_dml._learning.neighbours.sweep import Sweep
from augmented_dml.datasets import Sample

CONTROLS = ["month", "day", "size"]
ROLES = {"outcome": "y", "treatment": "t", "controls": CONTROLS}
EFFECT = 0.5


def days(n=3000, seed=0):
    """Each of 360 days has a level of its own, which no curve in the month and the day follows."""
    rng = np.random.default_rng(seed)
    month, day, size = rng.integers(12, size=n), rng.integers(30, size=n), rng.normal(size=n)
    level = 0.8 * rng.normal(size=(12, 30))[month, day] + size / 2
    table = pd.DataFrame({"month": month, "day": day, "size": size})
    return table, level, rng


def dose(**draw):
    table, level, rng = days(**draw)
    t = level + rng.normal(size=len(level))
    return table.assign(t=t, y=EFFECT * t + level + rng.normal(size=len(t)))


def programme():
    table, level, rng = days()
    t = rng.binomial(1, expit(level))
    return table.assign(t=t, y=EFFECT * t + level + rng.normal(size=len(t)))


def weighted():
    return dose().assign(w=np.random.default_rng(1).lognormal(0, 0.5, 3000))


def units():
    data, rng = dose(), np.random.default_rng(1)
    unit = np.arange(3000) // 5
    of_t, of_y = rng.normal(size=(2, 600))[:, unit] / 2
    return data.assign(unit=unit, t=data.t + of_t, y=data.y + EFFECT * of_t + of_y)


def instrumented():
    data, u = dose(), np.random.default_rng(1).normal(size=3000)
    return data.assign(z=data.t, t=data.t + u, y=data.y + EFFECT * u + u / 2)


def offered():
    data, u = programme(), np.random.default_rng(1).normal(size=3000)
    t = data.t * (u > -1)
    return data.assign(z=data.t, t=t, y=data.y + EFFECT * (t - data.t) + u / 2)


def three_arms():
    table, level, rng = days()
    arm = np.digitize(level + rng.logistic(size=3000), [-0.8, 0.8])
    y = EFFECT * (arm > 0) + level + rng.normal(size=3000)
    return table.assign(t=np.array([*"abc"])[arm], y=y)


QUESTIONS = {
    "a dose": (dose, {}),
    "weights": (weighted, {"weights": "w"}),
    "clusters": (units, {"cluster": "unit"}),
    "fixed effects": (units, {"fixed_effects": "unit"}),
    "segments": (lambda: dose().assign(side=np.arange(3000) % 2), {"by": "side"}),
    "an instrument": (instrumented, {"instruments": "z"}),
    "a slope": (dose, {"estimand": "slope"}),
    "ATE": (programme, {"estimand": "ate"}),
    "ATT": (programme, {"estimand": "att"}),
    "arms": (three_arms, {"estimand": "ate", "baseline": "a"}),
    "compliers": (offered, {"estimand": "late", "instruments": "z"}),
}


@pytest.fixture
def uncorrected(monkeypatch):
    """Runs a function without the correction."""

    def run(function):
        with monkeypatch.context() as patch:
            patch.setattr(Comparison, "missed", lambda *_: None)
            return function()

    return run


def assert_mended(after, before, truth=EFFECT):
    """The plain interval misses by far. The corrected one holds, and not merely by its width."""
    off, was_off = (np.abs(np.ravel(fit.coef) - truth) for fit in (after, before))
    assert np.max(was_off / np.ravel(before.se)) > 4
    assert np.max(off / np.ravel(after.se)) < 2.5
    assert off.max() < was_off.max() / 2


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_estimand_loses_the_bias_that_the_search_leaves(name, uncorrected):
    make, options = QUESTIONS[name]

    def run():
        return estimate(make(), **ROLES, **options)

    assert_mended(result := run(), uncorrected(run))
    assert any("missed some confounding" in note for note in result.notes)


def test_so_does_each_cell_of_did(uncorrected):
    after = programme().assign(unit=range(3000), year=1)
    panel = pd.concat([after.assign(y=0.0, t=0, year=0), after], ignore_index=True)

    def run():
        return did(panel, **ROLES, unit="unit", time="year").overall

    assert_mended(run(), uncorrected(run))


def test_so_do_a_curve_and_the_scores_behind_targeting(uncorrected):
    def rise():
        return np.diff(estimate(dose(), **ROLES).curve([-1, 1]).coef).item() / 2

    def mean_score():
        return estimate(programme(), **ROLES, estimand="ate").targeting().scores.mean()

    for run in (rise, mean_score):
        assert abs(run() - EFFECT) < 0.12 < 0.25 < abs(uncorrected(run) - EFFECT)


@pytest.mark.slow
def test_so_does_the_adapters_pool(host):
    data = dose(n=2000)
    sample = Sample(*(data[name].to_numpy(float) for name in ("y", "t", CONTROLS)), 0.5, None, None)
    result = fit(host, sample, "auto", "auto", random_state=0)
    assert abs(result.theta - EFFECT) < 2.5 * result.se < 0.2
    assert fit(host, sample, OLS, OLS).theta > EFFECT + 0.3


@pytest.mark.slow
def test_so_does_a_cross_fitted_average(uncorrected):
    def run():
        return estimate(programme(), **ROLES, estimand="ate", folds=3, splits=1)

    assert_mended(run(), uncorrected(run))


def test_the_robust_set_holds_the_corrected_estimate():
    result = estimate(instrumented(), **ROLES, instruments="z").to_frame().iloc[0]
    assert result.lower < EFFECT < result.upper
    assert (result.lower + result.upper) / 2 == pytest.approx(result.coef, abs=result.se / 4)


def test_an_effect_as_rough_as_the_surface_leaves_the_effect_on_the_treated_alone():
    table, level, rng = days()
    t = rng.binomial(1, expit(level))
    data = table.assign(t=t, y=level + rng.normal(size=3000) + t * (EFFECT - 3 * level))
    result = estimate(data, **ROLES, estimand="att", scope="sample")
    truth = np.mean(EFFECT - 3 * level[t == 1])
    assert abs(result.coef["t"] - truth) < 2.5 * result.se["t"] < 0.35


def test_the_result_says_that_it_moved_and_allows_for_the_rest(uncorrected):
    result, plain = estimate(dose(), **ROLES), uncorrected(lambda: estimate(dose(), **ROLES))
    move = abs(result.coef["t"] - plain.coef["t"])
    assert "moved the estimate by over a standard error" in result.notes[-1]
    assert 0.1 * move < result.allowance["t"] < 0.3 * move


def test_a_sensitivity_analysis_does_not_take_its_noise_for_the_outcomes(uncorrected):
    def reach():
        bounds = estimate(dose(), **ROLES).sensitivity().loc["t"]
        return bounds.upper - bounds.coef

    assert reach() == pytest.approx(uncorrected(reach), rel=0.1)


def test_an_added_effect_is_recovered_exactly():
    data = dose(n=1000)
    one, other = (estimate(data.assign(y=data.y + k * data.t), **ROLES) for k in (0, 20))
    assert np.r_[other.coef - 20, other.se] == pytest.approx(np.r_[one.coef, one.se], rel=1e-4)


def test_an_effect_that_differs_with_the_rows_weights_is_not_taken_for_a_bias(uncorrected):
    s = datasets.make_smooth(3000, random_state=0)
    w = np.random.default_rng(0).integers(1, 4, 3000)
    data = pd.DataFrame(s.x).assign(y=s.y + 2 * (w == 3) * (s.t - s.m), t=s.t, w=w)

    def run():
        return estimate(data, **ROLES | {"controls": ...}, weights="w")

    after, before = run(), uncorrected(run)
    assert after.coef["t"] == pytest.approx(before.coef["t"], abs=before.se["t"] / 2)


def test_the_order_of_the_controls_changes_nothing():
    one = estimate(dose(n=1000), **ROLES)
    other = estimate(dose(n=1000), **ROLES | {"controls": CONTROLS[::-1]})
    assert other.coef["t"] == pytest.approx(one.coef["t"], abs=one.se["t"] / 100)


def test_counted_rows_are_corrected_as_the_same_rows_written_out():
    data = dose().round().drop(columns="size")
    counted = data.value_counts().reset_index()
    roles = ROLES | {"controls": ["month", "day"]}
    rows, counts = estimate(data, **roles), estimate(counted, **roles, frequency="count")
    assert len(counted) < 0.9 * len(data)
    assert counts.coef["t"] == pytest.approx(rows.coef["t"], abs=rows.se["t"])
    assert counts.se["t"] == pytest.approx(rows.se["t"], rel=0.2)


@pytest.mark.parametrize("estimand", ["weighted", "ate"])
def test_a_randomised_treatment_pays_next_to_nothing_for_a_rough_outcome(estimand, uncorrected):
    table, level, rng = days()
    data = table.assign(t=rng.integers(2, size=3000), y=level + rng.normal(size=3000))

    def run():
        return estimate(data, **ROLES, estimand=estimand)

    after, before = run(), uncorrected(run)
    assert after.se["t"] == pytest.approx(before.se["t"], rel=0.02)
    assert after.coef["t"] == pytest.approx(before.coef["t"], abs=before.se["t"] / 10)


def test_a_smooth_surface_pays_in_length_alone(uncorrected):
    s = datasets.make_smooth(3000, random_state=0)
    data = pd.DataFrame(s.x).assign(y=s.y, t=s.t)

    def run():
        return estimate(data, **ROLES | {"controls": ...})

    after, before = run(), uncorrected(run)
    assert before.se["t"] < after.se["t"] < 1.35 * before.se["t"]
    assert after.coef["t"] == pytest.approx(before.coef["t"], abs=before.se["t"] / 2)
    assert not after.notes


@pytest.mark.parametrize("named", ["model_y", "model_t"])
def test_a_model_that_is_named_is_used_as_it_is(named, uncorrected):
    def run():
        return estimate(dose(n=500), **ROLES, **{named: "linear"}, splits=1).to_frame()

    pd.testing.assert_frame_equal(run(), uncorrected(run))


@pytest.mark.parametrize("estimand", ["weighted", "att"])
def test_the_audit_of_a_corrected_result_reproduces_it(estimand):
    result = estimate(programme(), **ROLES, estimand=estimand)
    (effect,) = audit(result, random_state=0).effects
    assert effect.reproduced.estimate == pytest.approx(result.coef["t"], abs=result.se["t"] / 2)
    assert abs(effect.move.in_ses) < 0.5


def test_cells_keep_ties_together_and_depend_only_on_ranks():
    rng = np.random.default_rng(0)
    x = np.repeat(np.c_[rng.normal(size=200), rng.integers(5, size=200)], 2, axis=0)
    x[:6, 0] = np.nan
    trees = (Trees(ranked(v, [1]), np.random.default_rng(1)) for v in (x, np.exp(x)))
    one, other = (each.draw([0, 1]).cells(4) for each in trees)
    assert np.array_equal(one, other)
    assert np.array_equal(one[::2], one[1::2])
    assert np.bincount(one)[1:-1].min() > 4
    assert ranked(np.ones((400, 2)), []) == []


def test_a_partition_is_sought_only_where_residuals_are_alike():
    table, level, rng = days()
    trees = Trees(ranked(np.c_[table, rng.normal(size=(3000, 10))], []), rng)
    noise = rng.standard_t(2, size=(3000, 2))
    assert sought_partitions(trees, noise, None, np.asarray) == []
    rough = (level - table["size"].to_numpy() / 2 + rng.normal(size=3000))[:, None]
    first = sought_partitions(trees, rough, None, np.asarray)[0]
    assert table.groupby(first.cell)[["month", "day"]].nunique().median().max() == 1


def test_the_sweep_in_reverse_is_its_transpose():
    rng = np.random.default_rng(0)
    w, (a, b) = rng.uniform(0, 3, 100), rng.normal(size=(2, 100, 1))
    sweep = Sweep([Partition(rng.integers(8, size=100, dtype=np.int32), 3.0) for _ in range(4)], w)
    assert w @ (a * sweep(b)) == pytest.approx(w @ (sweep.transposed(a) * b))
    assert w @ (a * sweep(b)) != pytest.approx(w @ (sweep(a) * b))


def test_a_known_bound_gives_the_textbook_normal_posterior():
    certain = 1.0 * (SHARES == 1)
    multiple, variance = Reading(np.array([0.3]), 2.0, 4.0).believed(certain, certain)
    # The bias is N(0, 1), and the reading is twice that plus N(0, 4).
    assert multiple == pytest.approx(2 / 8)
    assert variance + multiple**2 * 4 == pytest.approx(4 / 8)


def test_a_clusters_own_noise_is_not_sought_as_a_level_of_its_controls():
    rng, groups = np.random.default_rng(0), np.arange(2000) // 10
    trees = Trees(ranked(rng.normal(size=(200, 2))[groups], []), rng)
    noise = rng.normal(size=(2000, 2))
    shared = noise + rng.normal(size=(200, 2))[groups]
    of_treatment = np.c_[shared[:, 0], noise[:, 1]]
    assert sought_partitions(trees, of_treatment, None, np.asarray)
    assert sought_partitions(trees, of_treatment, groups, np.asarray) == []
    (first,) = sought_partitions(trees, shared, groups, np.asarray)
    assert np.array_equal(first.cell, groups)
    assert first.shrinkage == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize("as_frequency", [False, True])
def test_copies_of_a_row_are_not_its_neighbours(as_frequency, uncorrected):
    s = datasets.make_smooth(600, random_state=0)
    data = pd.DataFrame(s.x).assign(y=s.y, t=s.t).sample(frac=1, replace=True, random_state=0)
    options = {"frequency": "count"} if as_frequency else {}
    data = data.value_counts().reset_index() if as_frequency else data.reset_index(drop=True)

    def run():
        return estimate(data, **ROLES | {"controls": ...}, **options)

    after, before = run(), uncorrected(run)
    assert after.coef["t"] == pytest.approx(before.coef["t"], abs=before.se["t"] / 2)
    assert after.se["t"] < 1.5 * before.se["t"]


def schools():
    """One control tells the schools apart, and each school has one treatment."""
    rng, school = np.random.default_rng(0), np.arange(2000) // 25
    wealth, t, level = rng.normal(size=(3, 80))[:, school]
    own = wealth + rng.normal(size=2000)
    y = EFFECT * t + wealth + own + level / 3 + rng.normal(size=2000)
    return pd.DataFrame(
        {"y": y, "t": t + wealth / 2, "wealth": wealth, "own": own, "school": school}
    )


def test_a_treatment_by_cluster_is_not_taken_for_a_rough_one(uncorrected):
    def run():
        return estimate(schools(), **ROLES | {"controls": ["wealth", "own"]}, cluster="school")

    after, before = run(), uncorrected(run)
    assert after.coef["t"] == pytest.approx(before.coef["t"], abs=before.se["t"] / 4)
    assert after.se["t"] < 1.2 * before.se["t"]


def test_unnamed_clusters_are_pointed_out():
    result = estimate(schools(), **ROLES | {"controls": ["wealth", "own"]})
    assert any("cluster" in note for note in result.notes)
