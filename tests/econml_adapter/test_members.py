"""Every public member of LinearDML, under ADML."""

import sys

import numpy as np
import pandas as pd
import pytest
from econml.dml import LinearDML
from helpers import CUBIC, OLS, QUADRATIC, covers, folds_of, near, uncovered
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from sklearn.preprocessing import PolynomialFeatures

from augmented_dml import datasets
from augmented_dml.econml import AugmentedLinearDML

S = datasets.make_varying(1500, random_state=0)
X = pd.DataFrame(S.x[:, :2], columns=["a", "b"])
DATA = {"Y": pd.Series(S.y, name="y"), "T": pd.Series(S.t, name="t"), "X": X, "W": S.x[:, 2:]}
FOLDS = folds_of(S)
NEW = S.x[:7, :2]
PHI = np.column_stack([np.ones(7), NEW])
Z = 1.959963984540054


def dml(**options):
    return AugmentedLinearDML(**{"model_y": QUADRATIC, "model_t": OLS, "cv": FOLDS} | options)


@pytest.fixture(scope="module")
def model():
    return dml().fit(**DATA, cache_values=True)


def test_every_public_member_is_tested_and_documented():
    assert uncovered(LinearDML, sys.modules[__name__], "docs/econml.md") == (set(), set())


@covers(
    "coef_", "intercept_", "coef__interval", "coef__inference", "intercept__interval",
    "intercept__inference", "summary", "model_final_", "model_cate", "model_final",
)  # fmt: skip
def test_coefficients_are_doubly_robust(model):
    beta = np.r_[model.intercept_, model.coef_]
    se = np.r_[model.intercept__inference().stderr, model.coef__inference().stderr]
    assert near(beta, se, S.theta)
    assert_allclose(np.r_[model.intercept__interval()[1], model.coef__interval()[1]], beta + Z * se)
    assert f"{beta[1]:.3f}" in str(model.summary())
    assert_allclose([model.model_final_.coef_, model.model_cate.coef_stderr_], [beta, se])
    assert not hasattr(model.model_final, "_param")
    stock = LinearDML(model_y=QUADRATIC, model_t=OLS, cv=FOLDS).fit(**DATA)
    assert np.abs(stock.model_final_.coef_ - S.theta).max() > 0.1


@covers(
    "effect", "effect_interval", "effect_inference",
    "const_marginal_effect", "const_marginal_effect_interval", "const_marginal_effect_inference",
    "marginal_effect", "marginal_effect_interval", "marginal_effect_inference",
    "ate", "ate_interval", "ate_inference",
    "const_marginal_ate", "const_marginal_ate_interval", "const_marginal_ate_inference",
    "marginal_ate", "marginal_ate_interval", "marginal_ate_inference",
)  # fmt: skip
def test_every_effect_uses_our_coefficients_and_covariance(model):
    m, t, beta, cov = model, np.ones(7), model.model_final_.coef_, model.model_final_._param_var
    effect, se = PHI @ beta, np.sqrt(np.sum(PHI @ cov * PHI, axis=1))
    for point, interval, inference in (
        (m.effect(NEW), m.effect_interval(NEW), m.effect_inference(NEW)),
        (
            m.const_marginal_effect(NEW),
            m.const_marginal_effect_interval(NEW),
            m.const_marginal_effect_inference(NEW),
        ),
        (
            m.marginal_effect(t, NEW),
            m.marginal_effect_interval(t, NEW),
            m.marginal_effect_inference(t, NEW),
        ),
    ):
        assert_allclose([point, interval[0], inference.stderr], [effect, effect - Z * se, se])
    mean, mean_se = effect.mean(), np.sqrt(PHI.mean(axis=0) @ cov @ PHI.mean(axis=0))
    for point, interval, inference in (
        (m.ate(NEW), m.ate_interval(NEW), m.ate_inference(NEW)),
        (
            m.const_marginal_ate(NEW),
            m.const_marginal_ate_interval(NEW),
            m.const_marginal_ate_inference(NEW),
        ),
        (m.marginal_ate(t, NEW), m.marginal_ate_interval(t, NEW), m.marginal_ate_inference(t, NEW)),
    ):
        assert_allclose(
            [point, interval[0], inference.stderr_mean], [mean, mean - Z * mean_se, mean_se]
        )


@covers(
    "cate_feature_names", "cate_output_names", "cate_treatment_names", "featurizer_",
    "original_featurizer", "featurizer", "fit_cate_intercept_", "bias_part_of_coef", "transformer",
)  # fmt: skip
def test_featurizers_and_names():
    squares = PolynomialFeatures(2, include_bias=False)
    data = DATA | {"Y": (DATA["Y"] + 0.2 * S.t**2).rename("y"), "T": DATA["T"].to_frame()}
    model = dml(featurizer=squares, treatment_featurizer=squares).fit(**data)
    assert list(model.cate_feature_names()) == ["a", "b", "a^2", "a b", "b^2"]
    assert (model.cate_output_names(), model.cate_treatment_names()) == (["y"], ["t", "t^2"])
    assert model.featurizer.degree == 2
    assert model.fit_cate_intercept_
    assert model.bias_part_of_coef
    assert (
        model.featurizer_.transform(NEW).shape[1]
        == 1 + model.original_featurizer.n_output_features_
    )
    assert model.transformer.transform(np.array([[3.0]])).tolist() == [[3, 9]]
    slope = model.marginal_effect_inference(np.array([[1.0]]), np.zeros((1, 2)))
    assert near(slope.point_estimate, slope.stderr, 0.5 + 0.4)


@covers("residuals_", "score", "ortho_learner_model_final_", "rlearner_model_final_")
def test_residuals_and_scores_are_those_of_our_fit(model):
    y_left, t_left, x, _ = model.residuals_
    design = np.column_stack([np.ones(len(x)), x]) * t_left[:, None]
    beta = np.linalg.lstsq(design, y_left, rcond=None)[0]
    assert_allclose(beta, model.model_final_.coef_)
    assert model.score_ == pytest.approx(np.mean((y_left - design @ beta) ** 2))
    assert_allclose(model.ortho_learner_model_final_.predict(NEW), PHI @ beta)
    assert_allclose(model.rlearner_model_final_.predict(NEW), PHI @ beta)
    # With g right, what is left on new rows is the outcome's own noise, of variance 1.
    new = datasets.make_varying(4000, random_state=1)
    arrays = new.y, new.t, new.x[:, :2], new.x[:, 2:]
    assert model.score(*arrays) == pytest.approx(1, abs=0.08)
    assert model.score(*arrays, scoring="mean_absolute_error") == pytest.approx(0.8, abs=0.04)


@covers(
    "models_y", "models_t", "models_nuisance_", "nuisance_scores_y", "nuisance_scores_t",
    "score_nuisances", "scoring_name",
)  # fmt: skip
def test_first_stage_models_keep_the_hosts_meaning(model):
    stock = LinearDML(model_y=QUADRATIC, model_t=OLS, cv=FOLDS).fit(**DATA)
    assert len(model.models_nuisance_[0]) == 3
    assert_allclose(model.models_y[0][1][-1].coef_, stock.models_y[0][1][-1].coef_)
    assert_allclose(model.models_t[0][1].coef_, stock.models_t[0][1].coef_)
    assert_allclose(model.nuisance_scores_y, stock.nuisance_scores_y)
    assert_allclose(model.nuisance_scores_t, stock.nuisance_scores_t)
    for scoring in (None, r2_score):
        ours, theirs = (
            m.score_nuisances(S.y, S.t, S.x[:, :2], S.x[:, 2:], y_scoring=scoring)
            for m in (model, stock)
        )
        assert f"Y_{model.scoring_name(scoring)}" in ours
        assert_allclose(list(ours.values()), list(theirs.values()))


@covers("fit", "refit_final")
def test_refit_final_equals_a_fresh_fit():
    model = dml(cv=3, mc_iters=2, random_state=0).fit(**DATA, cache_values=True)
    before = model.effect(NEW)
    assert_allclose(model.refit_final().effect(NEW), before)
    model.featurizer = PolynomialFeatures(2, include_bias=False)
    model.random_state = 1
    fresh = dml(cv=3, mc_iters=2, random_state=0, featurizer=model.featurizer).fit(**DATA)
    assert_allclose(model.refit_final().effect_interval(NEW), fresh.effect_interval(NEW))
    for name, value in (("outcome_mode", "l"), ("pool", [CUBIC])):
        changed = dml().fit(**DATA, cache_values=True)
        setattr(changed, name, value)
        with pytest.raises(ValueError, match="changed since fit"):
            changed.refit_final()


@covers("sensitivity_interval", "sensitivity_summary", "robustness_value")
@pytest.mark.parametrize(
    "extra", [{}, {"groups": np.arange(1500) // 10}, {"sample_weight": np.exp(S.x[:, 0])}]
)
def test_sensitivity_brackets_the_reported_average_effect(extra):
    model = dml(cv=2, random_state=0).fit(**DATA, **extra)
    centre = np.average(X, axis=0, weights=extra.get("sample_weight"))[None]
    assert_allclose(
        model.sensitivity_interval(c_y=0, c_t=0), np.ravel(model.effect_interval(centre))
    )
    low, high = model.sensitivity_interval(interval_type="theta")
    assert_allclose((low + high) / 2, model.effect(centre))
    value = model.robustness_value()
    assert model.sensitivity_interval(c_y=value, c_t=value)[0] == pytest.approx(0, abs=1e-4)
    assert f"{low:.3f}" in str(model.sensitivity_summary())


@covers("shap_values")
def test_shap_values_and_interpreters_explain_our_effect(model):
    from econml.cate_interpreter import SingleTreeCateInterpreter, SingleTreePolicyInterpreter

    explanation = model.shap_values(X[:50])["y"]["t"]
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.effect(X[:50]))
    tree = SingleTreeCateInterpreter(include_model_uncertainty=True, max_depth=1).interpret(
        model, X
    )
    assert tree.tree_model_.tree_.value[0].item() == pytest.approx(model.ate(X))
    policy = SingleTreePolicyInterpreter(max_depth=3).interpret(model, X)
    assert np.mean(policy.treat(X) == (model.effect(X) > 0)) > 0.9


@covers("dowhy")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dowhy_reaches_our_estimator():
    dowhy = pytest.importorskip("dowhy")
    sample = datasets.make_paper(1000, random_state=0)
    settings = {"model_y": CUBIC, "model_t": OLS, "random_state": 0}
    expected = AugmentedLinearDML(**settings).fit(sample.y, sample.t, W=sample.x).ate()
    wrapped = AugmentedLinearDML(**settings).dowhy.fit(sample.y, sample.t, W=sample.x)
    assert_allclose([wrapped.estimate_.value, wrapped.ate()], expected)
    refuted = wrapped.refute_estimate(
        method_name="data_subset_refuter", num_simulations=2, random_seed=0
    )
    assert refuted.new_effect == pytest.approx(0.5, abs=0.1)

    frame = pd.DataFrame({"y": sample.y, "t": sample.t, "x": sample.x[:, 0]})
    causal = dowhy.CausalModel(frame, "t", "y", common_causes=["x"])
    estimate = causal.estimate_effect(
        causal.identify_effect(),
        method_name="backdoor.augmented_dml.dowhy.AugmentedLinearDML",
        method_params={"init_params": settings, "fit_params": {}},
    )
    assert_allclose(estimate.value, expected)


@covers("notes_")
def test_a_plain_fit_has_no_notes():
    s = datasets.make_paper(200, random_state=0)
    assert AugmentedLinearDML(model_y=OLS, model_t=OLS).fit(s.y, s.t, W=s.x).notes_ == []


def test_dowhys_partial_r2_refuter_knows_the_model():
    dowhy, s = pytest.importorskip("dowhy"), datasets.make_linear(1000, random_state=0)
    frame = pd.DataFrame({"y": s.y, "t": s.t, "a": s.x[:, 0], "b": s.x[:, 1]})
    model, values = dowhy.CausalModel(frame, "t", "y", common_causes=["a", "b"]), []
    estimand, options = model.identify_effect(), {"model_y": OLS, "model_t": OLS, "random_state": 0}
    for name in ("econml.dml.LinearDML", "augmented_dml.dowhy.AugmentedLinearDML"):
        params = {"init_params": options, "fit_params": {"cache_values": True}}
        found = model.estimate_effect(estimand, f"backdoor.{name}", method_params=params)
        refuter = model.refute_estimate(
            estimand,
            found,
            "add_unobserved_common_cause",
            simulation_method="non-parametric-partial-R2",
            partial_r2_confounder_treatment=0.1,
            partial_r2_confounder_outcome=0.1,
            plot_estimate=False,
        )
        values.append(refuter.RV)
    assert values[1] == pytest.approx(values[0], abs=0.02)
