"""With least-squares learners, the default respects shifts, units and added effects."""

from dataclasses import replace

import pytest
from helpers import OLS, QUADRATIC, fit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from augmented_dml import datasets

quick = settings(
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
samples = st.integers(0, 99).map(lambda seed: datasets.make_smooth(200, random_state=seed))
learners = st.sampled_from([(QUADRATIC, OLS), (OLS, QUADRATIC), (OLS, OLS)])
shifts = st.floats(-1e5, 1e5)
units = st.builds(lambda s, power: s * 10**power, st.sampled_from([-1, 1]), st.floats(-6, 6))


def agree(result, theta, se):
    assert result.theta == pytest.approx(theta, abs=1e-6 * se)
    assert result.se == pytest.approx(se, rel=1e-6)


@quick
@given(samples, learners, shifts, shifts)
def test_shifts_change_nothing(host, sample, pair, a, b):
    base = fit(host, sample, *pair)
    agree(fit(host, replace(sample, y=sample.y + a, t=sample.t + b), *pair), base.theta, base.se)


@quick
@given(samples, learners, units, units)
def test_units_carry_over(host, sample, pair, a, b):
    base = fit(host, sample, *pair)
    scaled = fit(host, replace(sample, y=sample.y * a, t=sample.t * b), *pair)
    agree(scaled, base.theta * a / b, base.se * abs(a / b))


@quick
@given(samples, learners, st.floats(-1e3, 1e3))
def test_an_added_effect_is_recovered(host, sample, pair, c):
    base = fit(host, sample, *pair)
    agree(fit(host, replace(sample, y=sample.y + c * sample.t), *pair), base.theta + c, base.se)
