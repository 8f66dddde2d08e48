import numpy as np
import pytest
import statsmodels.api as sm
from helpers import near
from pytest import approx  # noqa: PT013

from augmented_dml import datasets, reference

SAMPLE = datasets.make_paper(5000, random_state=1)
Y, T, X = SAMPLE.y, SAMPLE.t, SAMPLE.x
L = SAMPLE.g + 0.5 * SAMPLE.m


def polyfit(degree):
    return lambda x, v: lambda new: np.polyval(np.polyfit(x[:, 0], v, degree), new[:, 0])


WRONG_M = polyfit(1)(X, T)(X)


def test_robinson_is_least_squares_on_residuals():
    expected = sm.OLS(Y - L, T - WRONG_M).fit(cov_type="HC0")
    result = reference.robinson(Y, T, L, WRONG_M)
    assert (result.theta, result.se) == approx((expected.params[0], expected.bse[0]), rel=1e-10)


def test_adml_is_the_regression_of_equation_7():
    design = np.column_stack([T - WRONG_M, WRONG_M])
    expected = sm.OLS(Y - SAMPLE.g, design).fit(cov_type="HC3")
    result = reference.adml(Y, T, SAMPLE.g, WRONG_M)
    assert (result.theta, result.se) == approx((expected.params[0], expected.bse[0]), rel=1e-10)


@pytest.mark.parametrize("estimator", [reference.adml, reference.z_estimator])
def test_either_right_model_is_enough(estimator):
    s = datasets.make_paper(100_000, random_state=0)
    wrong_g, wrong_m = (polyfit(1)(s.x, truth)(s.x) for truth in (s.g, s.m))
    for g_hat, m_hat in ((s.g, wrong_m), (wrong_g, s.m)):
        result = estimator(s.y, s.t, g_hat, m_hat)
        assert near(result.theta, result.se, 0.5)
    assert estimator(Y, T, L, WRONG_M).theta < 0.1


def test_equation_6_adds_up_to_the_bias_of_partialling_out():
    terms = reference.bias_terms(0.5, SAMPLE.m, SAMPLE.g, WRONG_M, L, 1.0)
    bias = reference.robinson(Y, T, L, WRONG_M).theta - 0.5
    assert terms.treatment + terms.interaction == approx(bias, abs=0.01)
    assert bias < -0.4


@pytest.mark.parametrize("robust", [False, True])
def test_fwl_equals_the_full_regression(robust):
    s = datasets.make_linear(300, random_state=0)
    design = np.column_stack([s.t, np.ones(300), s.x])
    expected = sm.OLS(s.y, design).fit(cov_type="HC0" if robust else "nonrobust")
    result = reference.fwl(s.y, s.t, np.column_stack([s.x, s.x[:, 0]]), robust=robust)
    assert (result.theta, result.se) == approx((expected.params[0], expected.bse[0]), rel=1e-10)


def test_aipw_survives_one_wrong_model():
    s = datasets.make_binary(200_000, random_state=0)
    zero, half = np.zeros(len(s.y)), np.full(len(s.y), 0.5)
    for h0, h1, m_hat in ((s.g, s.g + 0.5, half), (zero, zero, s.m)):
        result = reference.aipw(s.y, s.t, h0, h1, m_hat)
        assert near(result.theta, result.se, 0.5)
    assert reference.aipw(s.y, s.t, zero, zero, half).theta > 1


def test_g_mode_returns_the_predictions_of_equation_8():
    halves = np.arange(0, 5000, 2), np.arange(1, 5000, 2)
    result = reference.g_mode(Y, T, X, polyfit(1), polyfit(3), [halves, halves[::-1]])
    assert near(result.theta, result.se, 0.5)
    assert reference.adml(Y, T, result.g_hat, result.m_hat).theta == approx(result.theta, rel=1e-10)


def test_a_zero_treatment_prediction_leaves_least_squares():
    assert reference.adml(Y, T, SAMPLE.g, 0 * T).theta == approx((Y - SAMPLE.g) @ T / (T @ T))


@pytest.mark.parametrize("estimator", [reference.robinson, reference.z_estimator, reference.adml])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((Y, 0 * T + 1, L, WRONG_M), "constant"),
        ((Y, T, L, T), "determine"),
        ((Y, T, L * np.nan, WRONG_M), "not finite"),
        ((Y, T, L[1:], WRONG_M), "each row"),
        ((Y[:2], T[:2], L[:2], WRONG_M[:2]), "Too few rows"),
    ],
)
def test_bad_input_names_its_cause(estimator, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        estimator(*arguments)
