"""Every public member of DoubleMLPLIV, under ADML."""

import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import OLS, QUADRATIC, as_data, covers, folds_of, near, uncovered
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from augmented_dml import audit, datasets, table
from augmented_dml.errors import AugmentedDMLWarning, DeclinedError, InputError

doubleml = pytest.importorskip("doubleml")
from augmented_dml.doubleml import AugmentedPLIV, AugmentedPLR  # noqa: E402

SAMPLE = datasets.make_instrumented(1000, random_state=0)
TWO = datasets.make_instrumented(1000, instruments=2, random_state=0)
CLUSTERED = datasets.make_instrumented(1000, clusters=50, random_state=0)
every_design = pytest.mark.parametrize(
    "sample", [SAMPLE, TWO, CLUSTERED], ids=["one", "two", "clusters"]
)


def pliv(sample=SAMPLE, g=QUADRATIC, m=OLS, **options):
    return AugmentedPLIV(as_data(sample), g, m, OLS, random_state=0, **options)


def test_every_public_member_is_tested_and_documented():
    found = uncovered(doubleml.DoubleMLPLIV, sys.modules[__name__], "docs/doubleml.md")
    assert found == (set(), set())


@covers("fit", "coef", "se", "all_coef", "all_se", "t_stat", "pval", "summary", "confint")
@every_design
def test_the_estimate_survives_a_wrong_model_of_the_instruments(sample):
    model = pliv(sample, n_rep=3).fit()
    assert near(model.coef, model.se, 0.5)
    assert model.coef == np.median(model.all_coef)
    assert_allclose(model.all_se, model.se[0], rtol=0.1)
    assert_allclose(
        model.summary.iloc[0, :4], np.ravel([model.coef, model.se, model.t_stat, model.pval])
    )
    assert_allclose(model.robust_confset(), model.confint(), atol=1.2 * model.se[0])
    assert "Anderson-Rubin set" in str(model)
    assert "local average" in str(table([model]))
    assert pickle.loads(pickle.dumps(model)).robust_confset(0.9) == model.robust_confset(0.9)


@pytest.mark.parametrize("options", [{}, {"pool": [OLS]}], ids=str)
def test_a_treatment_that_is_its_own_instrument_gives_the_partially_linear_fit(options):
    sample, tree = replace(SAMPLE, z=None), DecisionTreeRegressor(min_samples_leaf=20)
    plain = AugmentedPLR(as_data(sample), tree, QUADRATIC, random_state=0, **options).fit()
    own = pliv(replace(sample, z=sample.t), tree, QUADRATIC, **options).fit()
    assert_allclose([own.coef, own.se], [plain.coef, plain.se], rtol=1e-8)


@pytest.mark.parametrize(
    ("sample", "score"),
    [(SAMPLE, "partialling out"), (SAMPLE, "IV-type"), (TWO, "partialling out")],
)
def test_the_hosts_scores_are_the_hosts(sample, score):
    learners = [QUADRATIC, QUADRATIC, OLS, *[QUADRATIC] * (score == "IV-type")]
    stock, ours = (
        kind(as_data(sample), *learners, score=score).set_sample_splitting(folds_of(sample)).fit()
        for kind in (doubleml.DoubleMLPLIV, AugmentedPLIV)
    )
    assert (ours.coef, ours.se) == (stock.coef, stock.se)
    assert_allclose(ours.robust_confset(), stock.confint(), atol=1.2 * stock.se[0])
    weighted = AugmentedPLIV(as_data(sample), *learners, score=score, weights=np.ones(1000))
    assert_allclose(
        weighted.set_sample_splitting(folds_of(sample)).fit().coef,
        stock.coef,
        atol=0.1 * stock.se[0],
    )


def test_no_learners_are_the_pool():
    model = AugmentedPLIV(as_data(SAMPLE), random_state=0).fit()
    assert near(model.coef, model.se, 0.5)
    assert model.allowance > 0
    with pytest.raises(DeclinedError, match="pool tunes itself"):
        model.tune({})


def test_a_classifier_of_the_instrument_gives_chances():
    model = pliv(replace(SAMPLE, z=1.0 * (SAMPLE.z > 1)), m=LogisticRegression()).fit()
    assert len(np.unique(model.predictions["ml_m"])) > 900
    assert near(model.coef, model.se, 0.5)


@covers("predictions", "models", "nuisance_targets", "nuisance_loss", "evaluate_learners")
@covers("params_names", "learner_names", "learner", "smpls")
def test_models_reproduce_their_predictions():
    model = pliv(TWO).fit(store_models=True)
    assert model.params_names == ["ml_l", "ml_r", "ml_m_z1", "ml_m_z2", "ml_g"]
    assert model.learner_names == list(model.learner) == ["ml_l", "ml_m", "ml_r", "ml_g"]
    targets = [TWO.y, TWO.t, *TWO.z.T, TWO.y - model.coef[0] * TWO.t]
    test = model.smpls[0][0][1]
    for name, target in zip(model.params_names, targets, strict=True):
        predicted = model.predictions[name].ravel()
        assert_allclose(model.models[name]["d"][0][0].predict(TWO.x[test]), predicted[test])
        assert_allclose(model.nuisance_targets[name].ravel(), target)
        assert_allclose(model.nuisance_loss[name], np.sqrt(np.mean((target - predicted) ** 2)))
        assert_allclose(model.evaluate_learners()[name], model.nuisance_loss[name])


@every_design
def test_external_predictions(sample):
    model = pliv(sample).fit()
    given = {name: v[:, :, 0] for name, v in model.predictions.items() if name.startswith("ml_m")}
    again = pliv(sample).fit(external_predictions={"d": given})
    assert_allclose([again.coef, again.se], [model.coef, model.se])


@covers("psi", "psi_deriv", "psi_elements", "framework", "construct_framework", "n_obs", "score")
@covers("bootstrap", "boot_t_stat", "boot_method", "n_rep_boot", "p_adjust")
@every_design
def test_the_score_and_the_bootstrap(sample):
    model = pliv(sample).fit().bootstrap(n_rep_boot=2000)
    assert (model.score, model.n_obs, model.boot_method, model.n_rep_boot) == (
        "ADML",
        1000,
        "normal",
        2000,
    )
    assert_allclose(-model.psi_elements["psi_b"].sum() / model.psi_deriv.sum(), model.coef)
    assert abs(model.psi.mean()) < 1e-10
    assert_allclose((2 * model.framework).ses, 2 * model.construct_framework().ses)
    assert model.boot_t_stat.std() == pytest.approx(1, abs=0.06)
    assert model.p_adjust("holm").pval.item() == pytest.approx(model.pval[0])


@covers("tune", "tune_ml_models", "params", "get_params", "set_ml_nuisance_params")
@every_design
def test_tuning(sample):
    ridge = make_pipeline(PolynomialFeatures(2), Ridge())
    model = AugmentedPLIV(as_data(sample), ridge, ridge, ridge, random_state=0)
    model.tune({name: {"ridge__alpha": [0.1, 1e6]} for name in model.learner_names})
    assert {own["d"][0][0]["ridge__alpha"] for own in model.params.values()} == {0.1}
    settings = {"n_trials": 1, "verbosity": 0}
    model.tune_ml_models(
        {"ml_m": lambda trial: {"ridge__alpha": trial.suggest_float("ridge__alpha", 3, 3)}},
        optuna_settings=settings,
    )
    assert model.get_params(model.params_names[-3 if sample is not TWO else -2])["d"][0][0] == {
        "ridge__alpha": 3
    }
    model.set_ml_nuisance_params("ml_g", "d", {"ridge__alpha": 1e9})
    assert model.fit().nuisance_loss["ml_g"] > 1.2


@covers("draw_sample_splitting", "set_sample_splitting", "n_folds", "n_rep", "smpls_cluster")
def test_new_folds_drop_the_fit():
    model = pliv(CLUSTERED).fit()
    assert (model.n_folds, model.n_rep, len(model.smpls_cluster)) == (5, 1, 1)
    with pytest.raises(InputError, match="no estimate"):
        model.draw_sample_splitting().robust_confset()
    assert np.isnan(pliv().fit().set_sample_splitting(folds_of(SAMPLE)).all_coef).all()


@covers("sensitivity_analysis", "sensitivity_benchmark", "sensitivity_plot", "smpls_inner")
@covers("sensitivity_elements", "sensitivity_params", "sensitivity_summary")
def test_what_the_host_declines():
    model = pliv().fit()
    for call in (
        model.sensitivity_analysis,
        lambda: model.sensitivity_benchmark(["X1"]),
        model.sensitivity_plot,
    ):
        with pytest.raises((NotImplementedError, ValueError), match=r"(?i)sensitivity"):
            call()
    assert model.sensitivity_elements is model.sensitivity_params is None
    assert "Apply sensitivity_analysis" in model.sensitivity_summary
    with pytest.raises(ValueError, match="double sample splitting"):
        model.smpls_inner  # noqa: B018


@every_design
@pytest.mark.parametrize("ours", [False, True])
def test_the_audit(sample, ours):
    np.random.seed(0)
    kind, options = AugmentedPLIV if ours else doubleml.DoubleMLPLIV, {"challenger": [QUADRATIC]}
    wrong, right = (kind(as_data(sample), each, each, each).fit() for each in (OLS, QUADRATIC))
    result = audit(wrong, **options, random_state=0)
    assert (result.verdict, result.reported.estimate) == ("sensitive", wrong.coef[0])
    assert near(result.challenger.estimate, result.challenger.se, 0.5, max_se=0.09)
    assert audit(right, **options, random_state=0).heading == "no sensitivity found"


def test_the_audit_finds_an_instrument_that_only_a_wrong_model_makes_strong():
    sample = datasets.make_instrumented(1000, strength=0, random_state=0)
    sample = replace(sample, t=sample.t + sample.x[:, 1] ** 2)
    result = audit(
        doubleml.DoubleMLPLIV(as_data(sample), OLS, OLS, OLS).fit(), challenger=[QUADRATIC]
    )
    assert "weak instruments" in result.heading
    assert "cannot test the exclusion restriction" in " ".join(str(result).split())


def test_several_confounded_treatments_are_not_instrumented_in_turn():
    data = as_data(replace(TWO, t=np.column_stack([TWO.t, TWO.z[:, 0] + TWO.y])))
    with pytest.raises(DeclinedError, match="fit them jointly"):
        AugmentedPLIV(data, OLS, OLS, OLS)
    with pytest.warns(AugmentedDMLWarning, match="fit them jointly"):
        hosts = AugmentedPLIV(data, OLS, OLS, OLS, score="partialling out")
    with pytest.raises(DeclinedError, match="one confounded treatment"):
        hosts.fit().robust_confset(treatment="d1")
    with pytest.raises(InputError, match="fit them jointly"):
        audit(hosts)
