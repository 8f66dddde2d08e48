"""Every public member of DoubleMLPLR, under ADML."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from doubleml import DoubleMLData, DoubleMLPLR
from helpers import CUBIC, OLS, QUADRATIC, Spy, as_data, covers, folds_of, near, uncovered
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from augmented_dml import datasets, reference
from augmented_dml.doubleml import AugmentedPLR
from augmented_dml.errors import AugmentedDMLWarning

SAMPLE = datasets.make_smooth(600, random_state=0)
CLUSTERED = datasets.make_clustered(40, 15, random_state=0)
DESIGNS = {
    "plain": SAMPLE,
    "clusters": CLUSTERED,
    "weights and clusters": replace(CLUSTERED, weights=np.exp(CLUSTERED.x[:, 0] / 2)),
    "two ways": replace(CLUSTERED, groups=np.column_stack([CLUSTERED.groups, np.arange(600) % 15])),
}
every_design = pytest.mark.parametrize("sample", DESIGNS.values(), ids=DESIGNS)


def plr(sample=SAMPLE, g=QUADRATIC, m=OLS, **options):
    options = {"n_folds": 3, "random_state": 0, "weights": sample.weights} | options
    return AugmentedPLR(as_data(sample), g, m, **options)


def test_every_public_member_is_tested_and_documented():
    assert uncovered(DoubleMLPLR, sys.modules[__name__], "docs/doubleml.md") == (set(), set())


@covers("fit", "coef", "predictions", "score", "n_obs")
@pytest.mark.parametrize(
    "options", [{}, {"outcome_mode": "l"}, {"pool": [CUBIC]}, {"g": Spy(QUADRATIC)}], ids=str
)
def test_equation_8_on_the_stored_predictions_is_the_coefficient(options):
    model = plr(**options).fit()
    g_hat, m_hat = (model.predictions[name].squeeze() for name in ("ml_g", "ml_m"))
    # A pool's correction is at most its allowance, and there is none without a pool.
    gap = abs(model.coef[0] - reference.adml(SAMPLE.y, SAMPLE.t, g_hat, m_hat).theta)
    assert gap <= model.allowance[0] + 5e-11
    assert (model.allowance[0] > 0) == ("pool" in options)
    assert model.alignment[0] == pytest.approx(reference.alignment(SAMPLE.t, m_hat))
    assert (model.score, model.n_obs) == ("ADML", 600)
    assert "Outcome mode" in str(model)


@covers("se", "t_stat", "pval", "summary", "confint", "psi", "psi_deriv", "psi_elements")
def test_the_hosts_formulas_hold_on_our_score():
    model = plr().fit()
    psi, slope = model.psi.squeeze(), model.psi_deriv.mean()
    assert abs(psi.mean()) < 1e-12
    assert_allclose(
        model.psi_elements["psi_a"] * model.coef + model.psi_elements["psi_b"], model.psi
    )
    assert_allclose(model.se, np.sqrt(np.mean(psi**2) / 600) / abs(slope))
    assert_allclose(model.pval, 2 * norm.sf(abs(model.t_stat)))
    assert_allclose(model.confint().iloc[0], model.coef + norm.ppf([0.025, 0.975]) * model.se)
    assert_allclose(model.summary.iloc[0, :2], [model.coef[0], model.se[0]])


@covers("all_coef", "all_se", "n_rep", "n_folds", "smpls", "draw_sample_splitting")
def test_repetitions_are_separate_fits():
    model = plr(n_rep=3).fit()
    assert (model.n_rep, model.n_folds) == (3, 3)
    last = plr().set_sample_splitting(model.smpls[2]).fit()
    assert_allclose([model.all_coef[0, 2], model.all_se[0, 2]], [last.coef[0], last.se[0]])
    before = model.coef[0]
    assert before == np.median(model.all_coef)
    with pytest.raises(ValueError, match="Apply fit"):
        model.draw_sample_splitting().confint()
    assert model.fit().coef[0] != before


@covers("smpls_cluster", "smpls_inner")
def test_cluster_folds_are_the_hosts():
    np.random.seed(0)
    stock = DoubleMLPLR(as_data(CLUSTERED), OLS, OLS, n_folds=3)
    model = plr(CLUSTERED)
    assert np.array_equal(model.smpls_cluster[0][1][1][0], stock.smpls_cluster[0][1][1][0])
    with pytest.raises(ValueError, match="only available for double sample splitting"):
        _ = model.smpls_inner


@covers("set_sample_splitting", "set_ml_nuisance_params", "get_params", "params", "params_names")
def test_parameters_of_ml_l_reach_g_and_outlive_new_folds():
    model = plr(g=datasets.polynomial(1))
    model.set_ml_nuisance_params("ml_l", "d", {"polynomialfeatures__degree": 2})
    model.fit().set_sample_splitting(folds_of(SAMPLE, 4))
    assert model.predictions is None
    assert model.get_params("ml_l")["d"] == [[{"polynomialfeatures__degree": 2}] * 4]
    assert list(model.params) == model.params_names == ["ml_l", "ml_m", "ml_g"]
    assert_allclose(model.fit().coef, plr().set_sample_splitting(folds_of(SAMPLE, 4)).fit().coef)

    by_fold = [[{"polynomialfeatures__degree": degree} for degree in (1, 2, 3, 2)]]
    model.set_ml_nuisance_params("ml_l", "d", by_fold)
    with pytest.warns(AugmentedDMLWarning, match="old folds"):
        model.set_sample_splitting(folds_of(SAMPLE))


@covers("learner", "learner_names", "models")
@pytest.mark.parametrize(
    "options", [{}, {"score": "IV-type", "outcome_mode": "g"}, {"pool": [CUBIC]}, {"m": QUADRATIC}]
)
def test_stored_models_reproduce_the_predictions(options):
    model = plr(**options).fit(store_models=True)
    assert model.learner["ml_l"] is QUADRATIC
    for name in model.learner_names:
        for fitted, (_, test) in zip(model.models[name]["d"][0], model.smpls[0], strict=True):
            assert_allclose(
                fitted.predict(SAMPLE.x[test]), model.predictions[name][test, 0, 0], atol=1e-9
            )
    assert model.fit(store_predictions=False).models is model.predictions is None


@covers("nuisance_targets", "nuisance_loss", "evaluate_learners")
def test_g_is_evaluated_on_its_own_target():
    model = plr().fit()
    target = SAMPLE.y - model.coef[0] * SAMPLE.t
    error = target - model.predictions["ml_g"].squeeze()
    assert_allclose(model.nuisance_targets["ml_g"].squeeze(), target)
    assert_allclose(model.nuisance_loss["ml_g"], np.sqrt(np.mean(error**2)))
    assert_allclose(model.evaluate_learners(metric=mean_absolute_error)["ml_g"], abs(error).mean())


@covers("bootstrap", "boot_t_stat", "boot_method", "n_rep_boot")
@every_design
def test_the_bootstrap_is_studentised_and_seeded(sample):
    model = plr(sample).fit().bootstrap(n_rep_boot=4000)
    assert (model.boot_method, model.n_rep_boot) == ("normal", 4000)
    assert model.boot_t_stat.std() == pytest.approx(1, abs=0.04)
    assert np.array_equal(
        model.boot_t_stat, plr(sample).fit().bootstrap(n_rep_boot=4000).boot_t_stat
    )


def test_two_way_clusters_decline_other_multipliers():
    with pytest.raises(NotImplementedError, match="no independent units"):
        plr(DESIGNS["two ways"]).fit().bootstrap("wild")


@covers("p_adjust")
@pytest.mark.parametrize("groups", [None, np.arange(1500) // 10])
def test_several_treatments_get_joint_inference(groups):
    sample = replace(datasets.make_two_treatments(1500, random_state=0), groups=groups)
    model = plr(sample)
    before = model._dml_data.d.copy()
    model.fit().bootstrap("wild")
    assert near(model.coef, model.se, sample.theta)
    assert (np.diff(model.confint(joint=True)) > np.diff(model.confint())).all()
    assert_allclose(model.p_adjust("bonferroni")["pval"], 2 * model.pval, atol=1e-12)
    assert (model.p_adjust()["pval"] < 0.01).all()
    assert np.array_equal(model._dml_data.d, before)


@covers("framework", "construct_framework")
@every_design
def test_framework_arithmetic_keeps_the_variance(sample):
    model = plr(sample).fit()
    a = model.framework
    for twice in (a + a, 2 * a, 3 * a - a, model.construct_framework() * 2.0 + 0.0 * a):
        assert_allclose([twice.thetas, twice.ses], [2 * model.coef, 2 * model.se])


@covers("cate")
@every_design
@pytest.mark.parametrize(
    "options", [{}, {"pool": [CUBIC]}, {"score": "IV-type", "outcome_mode": "g"}]
)
def test_cate_on_a_constant_is_the_coefficient(sample, options):
    model = plr(sample, n_rep=2, **options).fit()
    one = pd.DataFrame({"one": np.ones(600)})
    blp = model.cate(one)
    assert_allclose([blp.coef, blp.se], [model.coef, model.se])
    assert_allclose(blp.summary.iloc[0, 4:], model.confint().iloc[0])
    assert_allclose(blp.confint(one[:1]).iloc[0, [0, 2]], model.confint().iloc[0])


@covers("gate")
def test_gates_are_doubly_robust_even_if_groups_leave_rows_out():
    sample = datasets.make_smooth(4000, random_state=0)
    level = np.digitize(sample.x[:, 0], [-0.5, 0.5])
    model = plr(replace(sample, y=sample.y + level * sample.t)).fit()
    every = model.gate(pd.DataFrame({"level": level.astype(str)}))
    assert near(every.coef, every.se, [0.5, 1.5, 2.5])
    assert (np.diff(every.confint(joint=True))[:, 0] > np.diff(every.confint())[:, 0]).all()
    some = model.gate(pd.DataFrame({"low": level == 0, "middle": level == 1}))
    assert_allclose([some.coef, some.se], [every.coef[:2], every.se[:2]])


def test_cate_takes_a_cov_type_unless_it_would_drop_clusters():
    one = pd.DataFrame({"one": np.ones(600)})
    model = plr().fit()
    z = model._dml_data.d - model.alignment[0] * model.predictions["ml_m"].ravel()
    e = model._dml_data.y - model.coef[0] * model._dml_data.d - model.predictions["ml_g"].ravel()
    plain = model.cate(one, cov_type="HC0").se[0]
    assert plain < model.se[0]
    assert plain == pytest.approx(np.linalg.norm(z * e) / (z @ z), rel=0.1)
    with pytest.raises(ValueError, match="ignore the data's clusters"):
        plr(CLUSTERED).fit().cate(one, cov_type="HC0")


@covers("sensitivity_analysis", "sensitivity_params", "sensitivity_summary", "sensitivity_elements")
@every_design
def test_sensitivity_bounds_start_from_our_interval(sample):
    model = plr(sample).fit().sensitivity_analysis(cf_y=0.0, cf_d=0.0)
    assert_allclose(model.sensitivity_params["se"]["lower"], model.se)
    assert_allclose(model.sensitivity_params["ci"]["upper"], model.coef + norm.ppf(0.95) * model.se)
    residual = sample.y - model.coef[0] * sample.t - model.predictions["ml_g"].squeeze()
    sigma2, nu2 = (model.sensitivity_elements[name].item() for name in ("sigma2", "nu2"))
    assert sigma2 == pytest.approx(np.average(residual**2, weights=sample.weights))
    bounds = model.sensitivity_analysis(cf_y=0.1, cf_d=0.2).sensitivity_params["theta"]
    assert_allclose(bounds["upper"] - model.coef, np.sqrt(sigma2 * nu2 * 0.1 * 0.25))
    assert "Robustness Values" in model.sensitivity_summary


@covers("sensitivity_benchmark", "sensitivity_plot")
def test_the_benchmark_and_the_plot_use_our_score():
    model = plr(CLUSTERED).fit()
    short = plr(replace(CLUSTERED, x=CLUSTERED.x[:, 1:])).fit()
    benchmark = model.sensitivity_benchmark(["X1"])
    assert_allclose(benchmark["delta_theta"], short.coef - model.coef)
    assert benchmark["cf_y"].item() > 0.3
    figure = model.sensitivity_analysis().sensitivity_plot(grid_size=10)
    assert figure.data[0].z[0][0] == pytest.approx(model.coef[0])


PAPER = datasets.make_paper(1000, random_state=0)
weighted_or_not = pytest.mark.parametrize("weights", [None, np.linspace(1, 3, 1000)], ids=["", "w"])


def _spied():
    Spy.calls.clear()
    return make_pipeline(PolynomialFeatures(3), Spy(Ridge(1e-6)))


def _check_g_was_tuned_on_our_estimate(weights):
    # The last fits are g's. Their target is Y − θ̂T, which on the paper's design is the cubic g
    # only if θ̂ is ours: partialling out would leave 0.4·T in it.
    last = Spy.calls[-1]
    assert np.std(last.y - (last.x[:, 1:] @ [-1, 1, 1])) < 1.3
    assert all((call.weights is None) == (weights is None) for call in Spy.calls)


@covers("tune")
@weighted_or_not
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("on_folds", [False, True])
def test_the_grid_tuner(weights, on_folds):
    grids = {"ml_l": {"polynomialfeatures__degree": [1, 3]}, "ml_m": {"fit_intercept": [True]}}
    model = plr(PAPER, datasets.polynomial(1), weights=weights).tune(grids, tune_on_folds=on_folds)
    assert_allclose(model.fit().coef, plr(PAPER, CUBIC, weights=weights).fit().coef)

    model = plr(PAPER, CUBIC, ml_g=_spied(), weights=weights)
    model.tune(grids | {"ml_g": {"spy__alpha": [5]}}, tune_on_folds=on_folds)
    _check_g_was_tuned_on_our_estimate(weights)
    assert model.params["ml_g"]["d"][0][0] == {"spy__alpha": 5}


@covers("tune_ml_models")
@weighted_or_not
def test_the_optuna_tuner(weights):
    def space(name, values):
        return lambda trial: {name: trial.suggest_categorical(name, values)}

    settings = {"n_trials": 2, "verbosity": 40}
    degree = {"ml_l": space("polynomialfeatures__degree", [3])}
    model = plr(PAPER, datasets.polynomial(1), weights=weights)
    model.tune_ml_models(degree, optuna_settings=settings)
    assert_allclose(model.fit().coef, plr(PAPER, CUBIC, weights=weights).fit().coef)

    model = plr(PAPER, CUBIC, ml_g=_spied(), weights=weights)
    model.tune_ml_models({"ml_g": space("spy__alpha", [5])}, optuna_settings=settings)
    _check_g_was_tuned_on_our_estimate(weights)
    assert model.params["ml_g"]["d"][0][0] == {"spy__alpha": 5}


def test_weights_may_be_a_column_but_not_a_series_in_another_order():
    frame = pd.DataFrame(
        {"y": SAMPLE.y, "t": SAMPLE.t, "x": SAMPLE.x[:, 0], "w": np.arange(1, 601)}
    )
    data = DoubleMLData(frame, "y", "t", ["x"])
    for weights in ("w", frame.w):
        assert_allclose(AugmentedPLR(data, OLS, OLS, weights=weights).weights, frame.w / 300.5)
    with pytest.raises(ValueError, match="by label or by position"):
        AugmentedPLR(data, OLS, OLS, weights=frame.w[::-1])


def test_cate_uses_the_controls_of_the_fit():
    model = plr().fit()
    model._dml_data.x_cols = ["X4"]
    assert_allclose(model.cate(pd.DataFrame(np.ones(600))).coef, model.coef)


@covers("notes")
def test_a_plain_fit_has_no_notes():
    assert plr().fit().notes == []


def test_each_sensitivity_bound_has_its_own_error():
    rng = np.random.default_rng(0)
    x, v = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    y = 0.5 * v + 1.5 * x[:, 0] + np.sign(v) * (rng.exponential(size=4000) - 1)
    model = AugmentedPLR(DoubleMLData.from_arrays(x, y, x[:, 0] + v), OLS, OLS, random_state=0)
    se = model.fit().sensitivity_analysis(cf_y=0.4, cf_d=0.4).sensitivity_params["se"]
    # Large errors raise the estimate and its bound on the bias together.
    assert se["lower"] < model.se < se["upper"]


def test_the_difference_from_the_hosts_clustered_fit():
    np.random.seed(0)
    ours, stock = (kind(as_data(CLUSTERED), OLS, OLS).fit() for kind in (AugmentedPLR, DoubleMLPLR))
    one, other = ours.framework - stock.framework, stock.framework - ours.framework
    assert one.thetas == pytest.approx(ours.coef - stock.coef)
    assert 0 < one.ses[0] < ours.se[0] / 2
    assert_allclose([other.thetas, other.ses], [-one.thetas, one.ses])
