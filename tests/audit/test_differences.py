"""The audit and the table of differences in differences, ours and DoubleML's."""

import numpy as np
import pandas as pd
import pytest
from helpers import OLS
from sklearn.linear_model import LogisticRegression
from test_did import dates, panel, run, truth

from augmented_dml import Audit, audit, audit_frame, estimate, reestimate, table
from augmented_dml.datasets import polynomial
from augmented_dml.errors import DeclinedError, InputError

BENT, STRAIGHT = (panel(900, bend, starts=(3, 4)).query("year < 5") for bend in (1, 0))


def host(data, **options):
    doubleml = pytest.importorskip("doubleml")
    panel = doubleml.data.DoubleMLPanelData(data.copy(), "y", "start", "year", "unit", ["x"])
    np.random.seed(0)
    return doubleml.did.DoubleMLDIDMulti(panel, OLS, LogisticRegression(), **options).fit()


@pytest.mark.parametrize("fit", [run, host])
def test_a_wrong_model_is_found_and_a_right_one_passes(fit):
    wrong = fit(BENT)
    report = audit(wrong, random_state=0)
    assert report.verdict == "sensitive"
    assert report.effects[0].models[1].beaten
    assert report.challenger.estimate == pytest.approx(truth(BENT), abs=0.25)
    assert Audit.from_dict(report.to_dict()).summary(detail=True) == report.summary(detail=True)
    again = reestimate(wrong)
    assert [*again.coef, *again.se] == pytest.approx([*vars(report.challenger).values()])
    right = audit(fit(STRAIGHT), random_state=0)
    assert right.verdict == "no sensitivity found"
    assert right.move.paired_se < right.reported.se / 2


def test_the_mean_that_was_asked_for_is_audited_with_any_pool():
    early = run(BENT).by("event", (0, 0))
    report = audit(early, challenger=[polynomial(4)], random_state=0)
    assert report.reported.estimate == early.coef[0]
    assert report.challenger.estimate == pytest.approx(1, abs=0.3)
    assert "event times 0 to 0" in early.estimand


def test_the_hosts_own_mean_is_audited_under_its_other_options():
    year, start = (dates(STRAIGHT[name]) - pd.Timedelta(days=24) for name in ("year", "start"))
    dated = STRAIGHT.assign(year=year, start=start.mask(STRAIGHT.start == 0))
    fit = host(dated, control_group="not_yet_treated", n_rep=2, anticipation_periods=1)
    means, report = fit.aggregate(), audit(fit, random_state=0)
    mean = means.overall_aggregated_framework
    assert [*vars(report.reported).values()] == pytest.approx([*mean.thetas, *mean.ses])
    assert report.verdict == "no sensitivity found"
    assert table(means).to_frame().coef[0] == mean.thetas[0]


def test_what_the_audit_cannot_read():
    with pytest.raises(DeclinedError, match="panel=False"):
        audit(host(STRAIGHT, panel=False))
    fit = host(STRAIGHT)
    fit._dml_data.data["x"] *= 2
    with pytest.raises(InputError, match="changed"):
        audit(fit)


def test_the_hosts_cells_stand_beside_ours():
    fit = host(STRAIGHT)
    frame = table([run(STRAIGHT, comparison="never").by("cell"), fit]).to_frame()
    assert [*frame.coef[frame.model == "(2)"]] == [*fit.coef]
    both = frame.pivot(index="term", columns="model", values="coef").dropna()
    assert [*both.index] == ["cell 3, 3", "cell 3, 4", "cell 4, 4"]
    assert [*both["(1)"]] == pytest.approx([*both["(2)"]], abs=0.1)


@pytest.mark.parametrize("route", ["file", "estimate", "EconML"])
def test_fixed_effects_under_staggered_adoption_get_this_estimate_beside_them(route, tmp_path):
    # As text, 10 would sort before 9.
    data = panel(200).query("start > 0").eval("year = year + 7")
    roles = {"outcome": "y", "treatment": "on", "controls": "x", "fixed_effects": ["year", "unit"]}
    if route == "file":
        data.to_csv(path := tmp_path / "d.csv", index=False)
        report = audit_frame(path, **roles, random_state=0)
    elif route == "estimate":
        report = audit(estimate(data, **roles, estimand="weighted"), random_state=0)
    else:
        fit = pytest.importorskip("econml.dml").LinearDML(model_y=OLS, model_t=OLS, random_state=0)
        fit.fit(data.y, data.on, W=data[["x"]], cache_values=True)
        report = audit(fit, fixed_effects=data[["year", "unit"]], random_state=0)
    (beside,) = report.effects[0].averages
    right = run(data, model_y="auto", model_t="auto")
    assert beside.value == pytest.approx(right.coef["on"], abs=right.se["on"] / 5)
    assert "by differences in differences" in " ".join(report.summary().split())


def test_a_long_panel_is_not_read_sideways():
    unit, year = np.indices((12, 15)).reshape(2, -1)
    on = (year > unit + 2) & (unit < 9)
    y = on * (year - unit) + np.random.default_rng(0).normal(size=180)
    data = pd.DataFrame({"y": y, "on": 1 * on, "unit": -unit, "year": year, "x": np.sin(unit)})
    report = audit_frame(
        data, outcome="y", treatment="on", controls="x", fixed_effects=["unit", "year"]
    )
    (beside,) = report.effects[0].averages
    assert beside.name.endswith("each unit over year")
    assert beside.value == pytest.approx((year - unit)[on].mean(), abs=0.7)


def test_a_right_model_is_not_doubted_for_its_noise():
    verdicts = {audit(host(panel(150, seed=s)), random_state=0).verdict for s in range(3)}
    assert verdicts == {"no sensitivity found"}


def test_some_of_the_hosts_cells_are_named():
    result = reestimate(host(STRAIGHT, gt_combinations=[(3, 2, 3)]))
    assert "event times 0 to 0, for those first treated in 3." in result.estimand
