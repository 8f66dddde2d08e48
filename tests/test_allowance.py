"""A pool's allowance for bias, and the variance that it rests on."""

import numpy as np
import pytest
from helpers import CUBIC, OLS, as_data, fit, frame_of
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from augmented_dml import audit_frame, datasets, estimate
from augmented_dml._core.allowance import allowance
from augmented_dml._core.data import Data, cluster_codes
from augmented_dml._learning.foreign.folds import draw_folds, halved
from augmented_dml._learning.foreign.learners import library
from augmented_dml.datasets import Sample
from augmented_dml.errors import AugmentedDMLWarning

NEIGHBOURS = [KNeighborsRegressor(8), KNeighborsRegressor(15)]


def waves(n, seed=0):
    """m and g share a surface that nearest neighbours learn slowly."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, size=(n, 3))
    m = 2 * np.sin(2 * x[:, 0]) * np.cos(2 * x[:, 1])
    t = m + rng.normal(size=n)
    return Sample(0.5 * t + m + rng.normal(size=n), t, x, 0.5, m, m)


def one_split(sample, **options):
    return estimate(frame_of(sample), outcome="y", treatment="t", controls=..., splits=1, **options)


def test_the_formula_on_numbers_worked_by_hand():
    halves = [np.array([1.2, 0.0]), np.array([1.6, 2.0])]
    assert allowance(np.array([1.0, 2.0]), halves).ravel() == pytest.approx([0.16, -0.4, -0.4, 1])


@pytest.mark.slow
def test_it_rescues_an_interval_that_a_slow_learner_would_lose():
    hits = np.zeros(2)
    for seed in range(20):
        for j, models in enumerate((NEIGHBOURS[0], NEIGHBOURS)):
            result = one_split(waves(1200, seed), model_y=models, model_t=models)
            hits[j] += abs(result.coef["t"] - 0.5) < 1.96 * result.se["t"]
    assert hits[0] <= 5
    assert hits[1] >= 17


def test_the_result_shows_it_and_says_when_the_data_are_too_few():
    result = one_split(waves(600), model_y=NEIGHBOURS, model_t=NEIGHBOURS)
    assert result.se["t"] / 2**0.5 < result.allowance["t"] < result.se["t"]
    assert any("too few for this surface" in note for note in result.notes)
    assert "includes an allowance of" in " ".join(result.summary().split())


def test_the_adapters_show_it_and_warn(host):
    with pytest.warns(AugmentedDMLWarning, match="too few for this surface"):
        result = fit(host, waves(600), *NEIGHBOURS, pool=[OLS])
    model = result.model
    size = model.allowance if host == "doubleml" else model.allowance_
    assert result.se / 2**0.5 < size.item() < result.se
    text = str(model if host == "doubleml" else model.summary())
    assert "Allowance for bias" in text
    assert "too few" in text


def test_on_a_smooth_surface_it_lengthens_the_interval_by_under_a_sixth():
    result = one_split(datasets.make_linear(1000, random_state=0))
    assert 0 < result.allowance["t"] < 0.5 * result.se["t"]
    assert not result.notes
    assert one_split(waves(200), model_y=OLS, model_t=OLS).allowance["t"] == 0


def test_a_learner_that_needs_the_whole_fold_is_reported():
    greedy = [KNeighborsRegressor(100), KNeighborsRegressor(110)]
    result = one_split(waves(200), model_y=greedy, model_t=greedy)
    assert result.allowance["t"] == 0
    assert any("no allowance for bias" in note for note in result.notes)


def test_halves_keep_clusters_whole_and_share_out_a_rare_level():
    t = np.c_[np.arange(100) < 8] * 1.0
    clusters = cluster_codes(np.arange(100) // 4)
    for data in (Data(t[:, 0], t), Data(t[:, 0], t, clusters=clusters)):
        folds = draw_folds(100, 5, 0, data.clusters)
        for (train, test), (a, a_test), (b, _) in zip(folds, *halved(folds, data), strict=True):
            assert sorted([*a, *b]) == [*train]
            assert a_test is test
            if data.groups is None:
                assert abs(t[a].sum() - t[b].sum()) <= 1
            else:
                assert not set(data.groups[a]) & set(data.groups[b])


def test_the_default_pool_learns_a_sum_of_unlike_parts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6))
    m = 2 * np.sin(4 * x[:, 0]) + 2 * (x[:, 1] > 0.3) * (x[:, 2] > 0) + 2 * np.abs(x[:, 3:].sum(1))
    v, u = rng.normal(size=(2, 1500))
    result = one_split(Sample(0.5 * (m + v) + m + u, m + v, x, 0.5, m, m))
    oracle = 0.5 + v @ u / (v @ v)
    assert abs(result.coef["t"] - oracle) < result.se["t"] < 2 / np.sqrt(1500)


@pytest.mark.parametrize("member", library(0), ids=lambda member: member.name)
def test_a_frozen_member_responds_to_noise_and_leaves_its_fit_alone(member):
    sample, noise = waves(500), np.random.default_rng(1).normal(size=500)
    y = sample.t + 3 * sample.x[:, 2]
    model = member.for_fold(0).fit(sample.x, y)
    before = model.predict(sample.x)
    response = clone(model.frozen()).fit(sample.x, noise).predict(sample.x)
    assert np.cov(response, noise)[0, 1] > 0
    assert np.array_equal(model.predict(sample.x), before)


def _wide(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 60))
    t = x[:, 0] + rng.normal(size=300)
    return Sample(0.5 * t + x[:, 0] + rng.normal(size=300), t, x, 0.5, None, None)


def test_the_error_has_no_jump_along_ridge_penalties():
    ridges = map(Ridge, np.geomspace(5, 500, 25))
    errors = [one_split(_wide(), model_y=ridge, model_t=ridge).se["t"] for ridge in ridges]
    assert np.abs(np.diff(np.log(errors))).max() < 0.04


def test_given_predictions_get_the_error_of_fitted_ones():
    doubleml = pytest.importorskip("doubleml")
    from augmented_dml.doubleml import AugmentedPLR

    data = as_data(_wide())
    fitted = AugmentedPLR(data, OLS, OLS, random_state=0).fit()

    def refit(names, learner=OLS):
        given = {"d": {name: fitted.predictions[name][:, :, 0] for name in names}}
        return AugmentedPLR(data, learner, OLS, random_state=0).fit(external_predictions=given)

    assert refit(["ml_m"]).se == pytest.approx(fitted.se, rel=1e-10)
    assert refit(["ml_m", "ml_g"]).se == pytest.approx(fitted.se, rel=0.01)
    blind = refit(["ml_m", "ml_g"], doubleml.utils.DMLDummyRegressor())
    assert blind.se < 0.9 * fitted.se
    assert "Pass it as ml_g" in blind.notes[0]


@pytest.mark.parametrize(("bend", "excused"), [(0.0, True), (1.0, False)])
def test_the_audit_excuses_noise_but_not_a_wrong_model(bend, excused):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 5))
    t = x[:, 0] + rng.normal(size=500)
    y = 0.5 * t + x[:, 1] + bend * 2 * np.sin(5 * x[:, 2]) + rng.normal(size=500)
    frame = frame_of(Sample(y, t, x, 0.5, None, None))
    result = audit_frame(
        frame, outcome="y", treatment="t", controls=..., model_y=CUBIC, random_state=0
    )
    (effect,) = result.effects
    assert effect.models[1].beaten
    assert (result.verdict == "no sensitivity found") == excused
    assert any("only because your learners are noisy" in n for n in effect.setup.notes) == excused
