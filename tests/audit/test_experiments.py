"""Arms and compliers beside DoubleML's, and the audit of both."""

import numpy as np
import pandas as pd
import pytest
from helpers import OLS
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from augmented_dml import audit, cli, estimate, reestimate, reference, table
from augmented_dml.datasets import polynomial
from augmented_dml.errors import DeclinedError, InputError

doubleml = pytest.importorskip("doubleml")
ROLES = {"outcome": "y", "treatment": "t", "controls": "x"}


def arms(bend, n=2000):
    """The arms 1 and 2 add 1 and 2."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, n)
    g = x + bend * (x**2 - x - 1)
    t = (np.outer(g, [0, 0.5, -0.5]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    return pd.DataFrame({"y": t + g + rng.normal(size=n), "t": t, "x": x})


def offers(bend, n=2000):
    """Taking part adds 1."""
    data = arms(bend, n).eval("y = y - t")
    kind = np.random.default_rng(1).random(n)
    z = 1 * (data.t == 1)
    t = 1 * ((kind < 0.1) | ((kind < 0.8) & (z == 1)))
    return data.assign(y=data.y + t, t=t, z=z)


def apos(data, levels=(0, 1, 2)):
    np.random.seed(0)
    table = doubleml.DoubleMLData(data.copy(), "y", "t", ["x"])
    return doubleml.DoubleMLAPOS(table, OLS, LogisticRegression(), [*levels]).fit()


def iivm(data):
    np.random.seed(0)
    table = doubleml.DoubleMLData(data.copy(), "y", "t", ["x"], "z")
    return doubleml.DoubleMLIIVM(table, OLS, LogisticRegression(), LogisticRegression()).fit()


def ours(data):
    options = {"instruments": "z", "estimand": "late"} if "z" in data else {"baseline": 0}
    return estimate(data, **ROLES, **options, model_y="linear", model_t="linear")


def test_on_the_hosts_predictions_the_reference_gives_its_means():
    fit = apos(data := arms(1))
    e, h = (
        np.hstack([m.predictions[k][:, 0] for m in fit.modellist]) for k in ("ml_m", "ml_g_d_lvl1")
    )
    means = reference.arm_means(data.y, data.t, h, e, normalise=False)
    np.testing.assert_allclose([[m.theta, m.se] for m in means], np.c_[fit.coef, fit.se])
    assert [*table(fit).to_frame().coef] == [*fit.coef]


def test_on_the_hosts_predictions_the_reference_gives_its_late():
    fit = iivm(data := offers(1))
    h, r = (np.hstack([fit.predictions[f"ml_{k}{j}"][:, 0] for j in (0, 1)]) for k in "gr")
    found = reference.late(
        data.y, data.t, data.z, h, r, fit.predictions["ml_m"].ravel(), normalise=False
    )
    assert [found.theta, found.se] == pytest.approx([*fit.coef, *fit.se])


def test_the_normalisation_is_the_hosts_normalize_ipw():
    data = arms(0)
    e = np.exp(np.outer(data.x, [0, 0.5, -0.5]))
    e /= e.sum(axis=1, keepdims=True)
    table = doubleml.DoubleMLData(data, "y", "t", ["x"])
    fit = doubleml.DoubleMLAPOS(table, OLS, LogisticRegression(), [0, 1, 2], normalize_ipw=True)
    fit.fit(external_predictions={arm: {"ml_m": e[:, [arm]]} for arm in range(3)})
    data = data.join(pd.DataFrame(e).add_prefix("e"))
    chances = {arm: f"e{arm}" for arm in range(3)}
    result = estimate(
        data, **ROLES, baseline=0, propensity=chances, model_y=OLS, folds=fit.smpls[0]
    )
    assert [*result.means.coef] == pytest.approx([*fit.coef], rel=1e-10)
    assert [*result.means.se] == pytest.approx([*fit.se], rel=0.02)


@pytest.mark.parametrize(
    ("design", "fit"), [(arms, apos), (arms, ours), (offers, iivm), (offers, ours)]
)
def test_wrong_models_are_found_and_right_ones_pass(design, fit):
    wrong = fit(design(1))
    report = audit(wrong, random_state=0)
    found = [effect.challenger.estimate for effect in report.effects]
    assert {*report.verdicts.values()} == {"sensitive"}
    assert found == pytest.approx([1, 2][: len(found)], abs=0.2)
    assert [*reestimate(wrong).coef] == pytest.approx(found)
    assert "Every check" in report.to_html(detail=True)
    assert audit(fit(design(0)), random_state=0).verdict == "no sensitivity found"


@pytest.mark.parametrize(("design", "fit"), [(arms, apos), (arms, ours), (offers, iivm)])
def test_a_pool_of_ones_own(design, fit):
    report = audit(fit(design(1)), challenger=[polynomial(2)], random_state=0)
    assert report.effects[0].challenger.estimate == pytest.approx(1, abs=0.2)


def test_some_of_the_levels():
    (effect,) = audit(apos(arms(1), (2, 1)), random_state=0).effects
    assert (effect.treatment, round(effect.challenger.estimate)) == ("t = 1", -1)


def test_several_outcomes_and_a_known_design():
    data = arms(1).assign(t=np.arange(2000) % 2, block=np.arange(2000) // 2).eval("v = -y")
    result = estimate(data, **ROLES | {"outcome": ["y", "v"]}, blocks="block", model_y="linear")
    report = audit(result, random_state=0)
    assert [*report.verdicts] == ["t on y", "t on v"]
    assert report.verdict != "sensitive"


def test_what_the_audit_cannot_read():
    with pytest.raises(DeclinedError, match="frequency"):
        audit(estimate(arms(0, 200).assign(n=2), **ROLES, frequency="n"))
    with pytest.raises(InputError, match="derived from"):
        audit(ours(arms(0)).means)
    fit = iivm(offers(0))
    fit._dml_data.data["other"] = 1.5
    fit._dml_data.y_col = "other"
    with pytest.raises(InputError, match="changed"):
        audit(fit)


def test_the_command_takes_instruments(tmp_path):
    offers(1).to_csv(path := tmp_path / "d.csv", index=False)
    words = "--outcome y --treatment t --instruments z --controls x"
    printed = CliRunner().invoke(cli.app, ["audit", str(path), *words.split()]).output
    assert printed.startswith("Effect of t on y: sensitive")
    assert "instruments=['z']" in printed
