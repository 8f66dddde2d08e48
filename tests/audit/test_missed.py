"""The finding that both models miss the same thing."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from augmented_dml import audit, audit_predictions, did, estimate

NAME = "both models miss the same thing"
ROLES = {"outcome": "y", "treatment": "t", "controls": ["a", "b"]}
LINEAR = {"model_y": "linear", "model_t": "linear"}


def table(sign=1, *, is_binary=False):
    """A wave that is in both surfaces, and that no line follows."""
    rng = np.random.default_rng(0)
    a, b, v, u = rng.normal(size=(4, 1500))
    wave = np.sin(5 * a)
    t = 1.0 * rng.binomial(1, expit(b / 2 + wave)) if is_binary else b + wave + v
    g = b + sign * wave
    return pd.DataFrame({"a": a, "b": b, "t": t, "y": t / 2 + g + u}), b + wave, g


def finding(result):
    (found,) = (check for check in result.effects[0].checks if check.name == NAME)
    return found


def stated_bias(found):
    side, size = re.search(r"too (high|low) by about (\S+)", found.message).groups()
    return float(size) * (1 if side == "high" else -1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("outcome_model", ["l_hat", "g_hat"])
def test_exported_predictions_get_the_size_and_the_side_of_their_bias(sign, outcome_model):
    data = table(sign)[0]
    given = {"m_hat": data.b, outcome_model: data.b * (1.5 if outcome_model == "l_hat" else 1)}
    result = audit_predictions(data, **ROLES, **given, random_state=0)
    assert finding(result).fired
    assert NAME in result.heading
    assert stated_bias(finding(result)) == pytest.approx(result.reported.estimate - 0.5, rel=0.5)


@pytest.mark.parametrize("right", ["m", "l", "g"])
def test_one_right_model_keeps_it_quiet(right):
    data, m, g = table()
    given = {
        "m": {"m_hat": m, "l_hat": 1.5 * data.b},
        "l": {"m_hat": data.b, "l_hat": m / 2 + g},
        "g": {"m_hat": data.b, "g_hat": g},
    }
    found = finding(audit_predictions(data, **ROLES, **given[right], random_state=0))
    assert not found.fired


@pytest.mark.parametrize("estimand", ["att", "ate"])
def test_it_reads_an_average(estimand):
    data = table(is_binary=True)[0]
    result = estimate(data, **ROLES, **LINEAR, estimand=estimand)
    found = finding(audit(result, random_state=0))
    assert stated_bias(found) == pytest.approx(result.coef["t"] - 0.5, rel=0.5)


def test_it_reads_an_instrument():
    data = table()[0]
    data = data.assign(z=data.t, t=2 * data.t + np.random.default_rng(1).normal(size=1500))
    result = estimate(data, **ROLES, **LINEAR, instruments="z")
    found = finding(audit(result, random_state=0))
    assert stated_bias(found) == pytest.approx(result.coef["t"] - 0.25, rel=0.5)


def test_it_reads_the_cells_of_did():
    after = table(is_binary=True)[0].assign(unit=range(1500), year=1)
    panel = pd.concat([after.assign(y=0.0, t=0, year=0), after], ignore_index=True)
    result = did(panel, **ROLES, **LINEAR, unit="unit", time="year")
    found = finding(audit(result, random_state=0))
    assert stated_bias(found) == pytest.approx(result.overall.coef.item() - 0.5, rel=0.5)


def test_the_default_is_not_charged_with_what_it_has_taken_out():
    found = finding(audit(estimate(table()[0], **ROLES), random_state=0))
    assert found.value is None
    assert "has taken out" in found.message
