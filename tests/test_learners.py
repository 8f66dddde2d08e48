import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import CUBIC, OLS, QUADRATIC, fit, folds_of
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from augmented_dml import datasets
from augmented_dml.datasets import curved_response
from augmented_dml.errors import SupportWarning
from augmented_dml.learners import ResponseCurve, RLearner, r_loss

CURVED = datasets.make_curved(2000, random_state=0)
NEW = datasets.make_curved(300, random_state=1)
VARYING = datasets.make_varying(1500, random_state=0)
CATE = VARYING.theta[0] + VARYING.x[:, :2] @ VARYING.theta[1:]
DOSES = np.array([-1.0, 0.0, 1.0])


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def slope(t, x):
    return curved_response(t + 0.5, x) - curved_response(t - 0.5, x)


@pytest.fixture(scope="module")
def curve():
    x = pd.DataFrame(CURVED.x, columns=["a", "b", "level"])
    return ResponseCurve(random_state=0).fit(CURVED.y, CURVED.t, x)


def test_counterfactuals_and_slopes(curve):
    x, t = pd.DataFrame(NEW.x, columns=["a", "b", "level"]), NEW.m + np.resize([-2, 2], 300)
    assert rmse(curve.predict(t, x), curved_response(t, NEW.x)) < 0.3
    assert rmse(curve.marginal_effect(t, x), slope(t, NEW.x)) < 0.15
    assert_allclose(
        curve.predict(DOSES, x[:1])[1], pickle.loads(pickle.dumps(curve)).predict(0, x)[0]
    )


def test_trees_give_a_usable_slope():
    trees = HistGradientBoostingRegressor(max_iter=60, max_depth=4)
    model = ResponseCurve(QUADRATIC, QUADRATIC, trees, cv=3, random_state=0)
    model.fit(CURVED.y, CURVED.t, CURVED.x)
    t = NEW.m + np.resize([-1.5, 1.5], 300)
    truth = slope(t, NEW.x)
    naive = (model.predict(t + 0.01, NEW.x) - model.predict(t - 0.01, NEW.x)) / 0.02
    assert rmse(model.marginal_effect(t, NEW.x), truth) < 0.5 * min(truth.std(), rmse(naive, truth))


def test_the_band_is_honest_even_for_a_flat_final_model(curve):
    flat = ResponseCurve(QUADRATIC, QUADRATIC, DummyRegressor(), random_state=0)
    truth = np.array([curved_response(dose, CURVED.x).mean() for dose in DOSES])
    for model in (curve, flat.fit(CURVED.y, CURVED.t, CURVED.x)):
        table = model.average_curve(DOSES)
        assert (np.abs(table.estimate - truth) < 3 * table.se).all()
        assert table.se.between(0.02, 0.1).all()
        assert_allclose(table.upper - table.lower, 2 * 1.959964 * table.se, rtol=1e-6)


def test_doses_outside_the_support_are_marked(curve):
    x = pd.DataFrame(NEW.x[:1], columns=["a", "b", "level"])
    assert curve.in_support([NEW.m[0], NEW.m[0] + 6], x).tolist() == [True, False]
    with pytest.warns(SupportWarning, match="100% of these doses"):
        curve.predict(20, x)
    table = curve.average_curve([0, 20])
    assert table.supported.tolist() == [True, False]
    assert table.lower.isna().tolist() == [False, True]


def test_curves_by_group(curve):
    table = curve.average_curve([1.0], by="level")
    truth = [
        curved_response(1.0, CURVED.x[CURVED.x[:, 2] == level]).mean() for level in table.group
    ]
    assert (np.abs(table.estimate - truth) < 4 * table.se).all()
    assert curve.average_curve([99]).estimate.isna().all()
    ax = curve.plot([0, 1, CURVED.t.max() - 0.1], by=np.where(CURVED.x[:, 2] > 5, "high", "low"))
    assert [t.get_text() for t in ax.get_legend().get_texts()] == [
        "high",
        "low",
        "outside the support",
    ]
    pyplot.close(ax.figure)
    with pytest.raises(ValueError, match="the limit is 12"):
        curve.average_curve(by="a")


@pytest.mark.parametrize("options", [{"score": "partialling out"}, {}])
def test_starting_from_a_hosts_fit(host, options):
    model = fit(host, CURVED, QUADRATIC, QUADRATIC, **options).model
    data = {} if host == "doubleml" else {"Y": CURVED.y, "T": CURVED.t, "W": CURVED.x}
    direct = ResponseCurve(QUADRATIC, QUADRATIC, CUBIC, folds_of(CURVED)).fit(
        CURVED.y, CURVED.t, CURVED.x
    )
    started = ResponseCurve.from_fit(model, model_final=CUBIC, **data)
    assert_allclose(started.predict(NEW.t, NEW.x), direct.predict(NEW.t, NEW.x), atol=1e-8)


def test_starting_from_a_pooled_fit(host):
    model = fit(host, VARYING, OLS, OLS, pool=[datasets.polynomial(5)]).model
    data = {} if host == "doubleml" else {"Y": VARYING.y, "T": VARYING.t, "W": VARYING.x}
    learner = RLearner.from_fit(model, model_final=OLS, random_state=0, **data)
    assert rmse(learner.effect(VARYING.x), CATE) < 0.3


@pytest.mark.parametrize("final", [Ridge(), DecisionTreeRegressor(max_depth=3, random_state=0)])
@pytest.mark.parametrize("binary", [False, True])
def test_the_r_learner_equals_non_param_dml(final, binary):
    dml = pytest.importorskip("econml.dml")
    s = datasets.make_binary(1000, random_state=0) if binary else VARYING
    options = {"model_y": QUADRATIC, "model_t": LogisticRegression() if binary else CUBIC}
    options |= {"model_final": final, "cv": folds_of(s)}
    theirs = dml.NonParamDML(**options, discrete_treatment=binary).fit(s.y, s.t, X=s.x)
    assert_allclose(
        RLearner(**options).fit(s.y, s.t, s.x).effect(s.x), theirs.effect(s.x), atol=1e-6
    )


def test_the_default_r_learner_and_its_loss():
    model = RLearner(random_state=0).fit(VARYING.y, VARYING.t, VARYING.x)
    assert rmse(model.effect(VARYING.x), CATE) < 0.15
    right, flat = (r_loss(VARYING.y, VARYING.t, model.l_hat_, model.m_hat_, c) for c in (CATE, 0.5))
    assert right < flat - 0.15
    new = datasets.make_varying(1000, random_state=1)
    assert -1.4 < model.score(new.y, new.t, new.x) < -0.85


@pytest.mark.parametrize("final", [None, OLS, HistGradientBoostingRegressor(max_iter=20)])
@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_residuals_of_zero_do_no_harm(final, unit):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(1200, 2)), rng.choice([-1, 0, 1e-300, 1], 1200)
    zero = DummyRegressor(strategy="constant", constant=0)
    y = 2 * t + rng.normal(size=1200)
    model = RLearner(OLS, zero, final, random_state=0).fit(y, t * unit, x)
    assert rmse(model.effect(x) * unit, 2) < 0.4


def test_the_effect_may_depend_on_the_dose():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(3000, 1)), rng.normal(size=3000)
    model = RLearner(OLS, OLS, OLS, dose_dependent=True, random_state=0).fit(t + 0.5 * t**2, t, x)
    low, high = model.effect([[0.0], [0.0]], [-1, 1])
    assert low < 0.8 < 1.2 < high
    with pytest.raises(ValueError, match="dose_dependent"):
        model.effect(x)


@pytest.mark.parametrize("kind", [ResponseCurve, RLearner])
def test_scikit_learns_conventions(kind):
    model = clone(kind(model_y=OLS, model_t=Ridge(), model_final=Ridge(), cv=2)).set_params(
        model_t__alpha=2
    )
    with pytest.raises(NotFittedError):
        model.effect(NEW.x) if kind is RLearner else model.predict(0, NEW.x)
    assert model.fit(NEW.y, NEW.t, NEW.x, groups=np.arange(300) // 5) is model
    assert (model.n_features_in_, model.model_t.alpha) == (3, 2)
    assert not hasattr(model.model_final, "coef_")
    for y, t, cause in (
        (NEW.y, 0 * NEW.t, "constant"),
        (NEW.y[1:], NEW.t, "each of 300"),
        (NEW.y, NEW.x[:, 0], "determine"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.fit(y, t, NEW.x)


def test_the_final_model_must_take_weights():
    with pytest.raises(ValueError, match="because the R-loss weights each row"):
        RLearner(OLS, OLS, KNeighborsRegressor()).fit(NEW.y, NEW.t, NEW.x)


def test_the_slope_of_a_dose_with_few_levels():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(1500, 1)), rng.choice([0, 1, 3], 1500)
    model = ResponseCurve(OLS, DummyRegressor(), DecisionTreeRegressor(max_depth=2), random_state=0)
    model.fit(2 * t + rng.normal(size=1500), t, x)
    assert_allclose(model.marginal_effect([0, 0.4, 1, 2, 3], [[0.0]]), 2, atol=0.2)
