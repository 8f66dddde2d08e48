"""Defaults that guess nothing, through each route that takes a table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import OLS, adapter
from typer.testing import CliRunner

from augmented_dml import audit, audit_frame, cli, estimate, read_arrays, table
from augmented_dml.errors import AugmentedDMLWarning, InputError

YT = {"outcome": "y", "treatment": "t"}
LINEAR = {"model_y": "linear", "model_t": "linear"}


def linear(data, **options):
    return estimate(data, **YT | LINEAR | options)


ROUTES = {
    "estimate": linear,
    "audit": lambda data, **options: audit_frame(data, **YT | options, challenger=[OLS]),
    "arrays": lambda data, **options: read_arrays(data, **YT | options),
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


def simple(n=400):
    x, v, u = np.random.default_rng(0).normal(size=(3, n))
    return pd.DataFrame({"y": 2 * (x + v) + x + u, "t": x + v, "x": x})


def panel(staggered=False):
    rng = np.random.default_rng(1)
    unit, year = np.repeat(np.arange(40), 10), np.tile(np.arange(10), 40)
    since = year - np.where(unit % 2, 2, 7)
    t = 1.0 * (since >= 0) if staggered else rng.normal(size=400)
    y = t * (1 + since if staggered else 1) + rng.normal(size=40)[unit] + rng.normal(size=400)
    return pd.DataFrame({"y": y, "t": t, "unit": unit, "year": year, "x": rng.normal(size=400)})


def command(tmp_path, data, words, name="estimate"):
    data.to_csv(path := tmp_path / "d.csv", index=False)
    fixed = "--outcome y --treatment t --model-y linear --model-t linear"
    result = CliRunner().invoke(cli.app, [name, str(path), *f"{fixed} {words}".split()])
    return result.exit_code, " ".join(result.output.split())


@routes
def test_controls_must_be_named(route):
    with pytest.raises(InputError, match=r"treatment affects.*controls=\['x', 'later on'\]"):
        route(simple().assign(**{"later on": 1}))


@pytest.mark.parametrize(("controls", "formula"), [(..., "y ~ t + x"), ([], "y ~ t")])
def test_all_controls_or_none(tmp_path, controls, formula):
    right = smf.ols(formula, simple()).fit().params["t"]
    assert linear(simple(), controls=controls).coef["t"] == pytest.approx(right)
    flag = "--all-controls" if controls else "--no-controls"
    assert command(tmp_path, simple(), f"{flag} --csv {tmp_path / 'out.csv'}")[0] == 0
    assert f"{right:.6f}"[:-1] in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize("name", ["estimate", "audit"])
def test_the_commands_ask_for_controls(tmp_path, name):
    code, said = command(tmp_path, simple(), "", name)
    assert (code, "--controls x" in said) == (2, True)
    assert "clashes" in command(tmp_path, simple(), "--all-controls --no-controls", name)[1]


def test_a_confounder_that_only_the_treated_have_is_kept():
    data = simple().eval("t = 1 * (t > 0)").eval("x = t * x * (x > -0.5)").eval("y = y + 3 * x")
    right = smf.ols("y ~ t + x", data).fit().params["t"]
    assert linear(data, controls=...).coef["t"] == pytest.approx(right)


@routes
@pytest.mark.parametrize("copy", ["exp(y)", "y - 3 * x", "-y"])
def test_controls_that_determine_the_outcome(route, copy):
    with pytest.raises(InputError, match="determine"):
        route(simple().eval(f"copy = {copy}"), controls=["x", "copy"])


def test_rows_with_a_missing_control_are_dropped():
    data = simple()
    data.loc[data.x > 0.5, "x"] = np.nan
    result, gone = linear(data, controls="x"), data.x.isna().sum()
    assert result.coef["t"] == pytest.approx(smf.ols("y ~ t + x", data).fit().params["t"])
    assert f"x ({gone})" in result.notes[0]
    assert "differ from the rest in their mean y" in result.notes[1]
    with pytest.warns(AugmentedDMLWarning, match=f"{gone} of 400 rows"):
        assert len(read_arrays(data, **YT, controls="x").y) == 400 - gone
    assert linear(data, controls="x", fill_missing=True).n_obs == 400


def test_rows_missing_at_random_are_not_said_to_differ():
    data = simple()
    data.loc[::4, "x"] = np.nan
    assert len(linear(data, controls="x").notes) == 1


@routes
def test_most_rows_are_not_dropped_unasked(route):
    data = simple()
    data.loc[150:, "x"] = np.nan
    with pytest.raises(InputError, match=r"x \(250\).*drop_missing.*fill_missing"):
        route(data, controls="x")


def test_the_order_of_fixed_effects_does_not_matter():
    data = panel()
    named = linear(data, controls="x", fixed_effects=["year", "unit"], cluster="unit")
    for order in (["unit", "year"], ["year", "unit"]):
        assert linear(data, controls="x", fixed_effects=order).se["t"] == named.se["t"]


def two_way(host, data, order):
    kind = adapter(host)
    if host == "econml":
        model = kind(model_y=OLS, model_t=OLS, random_state=0)
        model.fit(data.y, data.t, W=data[["x"]], fixed_effects=data[order])
        return model.effect_inference().stderr[0]
    from doubleml import DoubleMLData

    np.random.seed(0)
    return kind(DoubleMLData(data, "y", "t", "x"), OLS, OLS, fixed_effects=order).fit().se[0]


def test_nor_does_it_in_the_adapters(host):
    errors = [two_way(host, panel(), order) for order in (["unit", "year"], ["year", "unit"])]
    assert errors[0] == pytest.approx(errors[1])


def test_fixed_effects_without_clusters():
    result = linear(panel(), controls="x", fixed_effects=["unit", "year"], cluster=[])
    right = smf.ols("y ~ t + x + C(unit) + C(year)", panel()).fit(cov_type="HC1")
    assert result.coef["t"] == pytest.approx(right.params["t"])
    assert result.se["t"] == pytest.approx(right.bse["t"], rel=0.03)


def test_negative_weights_stop_an_unnamed_estimand():
    data, roles = panel(staggered=True), {"controls": [], "fixed_effects": ["unit", "year"]}
    with pytest.raises(InputError, match=r"negative weights.*estimand='weighted'"):
        linear(data, **roles)
    result = linear(data, **roles, estimand="weighted")
    right = smf.ols("y ~ t + C(unit) + C(year)", data).fit().params["t"]
    assert result.coef["t"] == pytest.approx(right)
    assert "negative weights" in " ".join(result.notes)


def test_a_staggered_dose_has_negative_weights_too():
    data = panel(staggered=True).eval("t = t * (1 + unit % 3)")
    with pytest.raises(InputError, match="negative weights"):
        linear(data, controls=[], fixed_effects=["unit", "year"])


def test_the_adapters_warn_of_negative_weights(host):
    with pytest.warns(AugmentedDMLWarning, match="negative weights"):
        two_way(host, panel(staggered=True), ["unit", "year"])


@routes
@pytest.mark.parametrize("arms", [["a", "b", "c"], pd.Categorical([1, 2, 3])])
def test_categories_are_no_dose(route, arms):
    data = simple().assign(t=pd.Series(arms).take(np.arange(400) % 3).array)
    with pytest.raises(InputError, match=r"arms and no dose|has the arms"):
        route(data, controls="x")


def test_dummies_that_exclude_each_other_are_arms():
    data = simple().assign(a=np.arange(400) % 3 == 1, b=np.arange(400) % 3 == 2)
    assert "a or b rather than none" in linear(data, treatment=["a", "b"], controls="x").estimand
    with pytest.raises(InputError, match="exclude each other"):
        ROUTES["audit"](data.eval("a = a + 1"), treatment=["a", "b"], controls="x")


def test_lags_in_a_panel_are_fitted_if_asked():
    data = panel().eval("a = year == unit % 7").eval("b = year == unit % 7 + 1")
    roles = {"treatment": ["a", "b"], "controls": [], "fixed_effects": ["unit", "year"]}
    with pytest.raises(InputError, match="exclude each other"):
        linear(data, **roles)
    right = smf.ols("y ~ a + b + C(unit) + C(year)", data).fit().params[["a[T.True]", "b[T.True]"]]
    assert linear(data, **roles, estimand="weighted").coef.to_numpy() == pytest.approx(right)


def test_an_outcome_that_controls_determine_beside_categories_or_gaps():
    data = panel().eval("b = y - year % 3").assign(kind=lambda d: (d.year % 3).map("k{}".format))
    gaps = data.eval("a = year % 3").assign(b=data.b.mask(data.index < 3))
    for frame, roles in [
        (data, {"controls": ["b", "kind"]}),
        (data, {"controls": "b", "fixed_effects": ["unit", "year"]}),
        (gaps, {"controls": ["a", "b"], "fill_missing": True}),
    ]:
        with pytest.raises(InputError, match="determine the outcome"):
            linear(frame, **roles)


@pytest.mark.parametrize("as_dummies", [False, True])
def test_periods_among_the_controls_count_for_negative_weights(as_dummies):
    data = panel(staggered=True)
    data = pd.get_dummies(data, columns=["year"], drop_first=True) if as_dummies else data
    with pytest.raises(InputError, match="negative weights"):
        linear(data, controls=..., fixed_effects="unit")


def test_whole_numbers_in_a_cross_section_are_no_periods():
    data = simple(1000).eval("t = 1 * (t > 0)").assign(x=lambda d: (4 * d.x).round())
    result = linear(data.assign(site=np.arange(1000) % 10), controls="x", fixed_effects="site")
    assert "negative" not in " ".join(result.notes)


def test_a_control_that_repeats_with_the_outcome_does_not_determine_it():
    data = simple(100).reset_index(names="school")
    repeated = linear(pd.concat([data] * 4), controls="x", cluster="school")
    assert repeated.se["t"] == pytest.approx(linear(data, controls="x").se["t"])


def test_a_clusters_events_count_as_one():
    site = np.arange(1600) // 8
    data = simple(1600).assign(site=site, t=1 * (site < 30), y=1 * (site % 34 == 33))
    assert linear(data, controls="x", cluster="site").p_value["t"] > 0.2


def test_a_table_names_the_treatment_that_was_fitted():
    kind = adapter("doubleml")
    from doubleml import DoubleMLData

    data = DoubleMLData(simple().eval("other = x ** 2"), "y", "t", "x")
    fit = kind(data, OLS, OLS).fit()
    data.d_cols = "other"
    assert "other" not in table([fit]).to_csv()


@pytest.mark.parametrize("estimand", ["weighted", "att", "ate"])
def test_an_arm_without_events_is_not_known_exactly(estimand):
    rows = np.arange(1000)
    data = simple(1000).assign(t=1 * (rows < 50), y=1 * ((rows >= 50) & (rows % 50 == 0)))
    # No event among 50 rows, at a rate of 2%, has a chance of 36%.
    assert estimate(data, **YT, controls="x", estimand=estimand).p_value["t"] > 0.2


def instrumented():
    """The instrument is strong where ``side`` is 1, and useless elsewhere."""
    z, u, x, e = np.random.default_rng(2).normal(size=(4, 800))
    side = np.arange(800) % 2
    t = side * z + u + x
    return pd.DataFrame({"y": 3 * t + u + e / 10, "t": t, "z": z, "x": x, "side": side})


def test_a_weak_segment_has_no_test():
    result = linear(instrumented(), controls="x", instruments="z", by="side")
    assert result.p_value.isna().tolist() == [True, False]
    assert result.confint().iloc[0].tolist() == [-np.inf, np.inf]
    assert str(table([result])).split("Standard errors")[0].count("***") == 1


@pytest.mark.parametrize("side", [0, 1])
def test_only_strong_instruments_get_stars(host, side):
    data = instrumented().query(f"side == {side}")
    fits = [linear(data, controls="x", instruments="z")]
    if host == "doubleml":
        from doubleml import DoubleMLData, DoubleMLPLIV

        from augmented_dml.doubleml import AugmentedPLIV

        np.random.seed(0)
        held = DoubleMLData(data, "y", "t", "x", "z")
        fits += [kind(held, OLS, OLS, OLS).fit() for kind in (DoubleMLPLIV, AugmentedPLIV)]
    else:
        from augmented_dml.econml import AugmentedOrthoIV

        model = AugmentedOrthoIV(model_y_xw=OLS, model_t_xw=OLS, model_z_xw=OLS, random_state=0)
        fits.append(model.fit(data.y, data.t, Z=data.z, W=data[["x"]]))
    assert str(table(fits)).split("Standard errors")[0].count("***") == side * len(fits)


def test_a_site_that_treats_everyone_has_no_counterparts():
    rng = np.random.default_rng(3)
    site = np.arange(1000) % 5
    t = 1 * ((site == 2) | (rng.random(1000) < 0.4))
    data = pd.DataFrame({"y": t + 9 * (site == 2) + rng.normal(size=1000), "t": t, "site": site})
    with pytest.raises(InputError, match="site"):
        estimate(data, **YT, controls="site", estimand="ate")


@pytest.mark.parametrize("learner", ["linear", "forest"])
def test_the_audit_notices_other_controls(learner):
    doubleml = pytest.importorskip("doubleml")
    from sklearn.ensemble import RandomForestRegressor

    model = OLS if learner == "linear" else RandomForestRegressor(20, min_samples_leaf=20)
    np.random.seed(0)
    data = doubleml.DoubleMLData(simple().assign(other=np.random.rand(400)), "y", "t", "x")
    fit = doubleml.DoubleMLPLR(data, model, model).fit()
    assert audit(fit, challenger=[OLS], random_state=0).effects[0].setup.controls == ("x",)
    data.x_cols = ["other"]
    with pytest.raises(InputError, match="changed since the fit"):
        audit(fit, challenger=[OLS], random_state=0)


@pytest.mark.parametrize("method", ["ate_interval", "const_marginal_ate_inference"])
def test_an_average_over_features_needs_them(method):
    data = simple()
    fit = adapter("econml")(model_y=OLS, model_t=OLS).fit(data.y, data.t, X=data[["x"]])
    with pytest.raises(InputError, match="needs X"):
        getattr(fit, method)()


def test_econmls_linear_model_tunes_itself_on_whole_clusters():
    rng = np.random.default_rng(4)
    unit = np.tile(np.arange(40), 8)
    y, t = rng.normal(size=(2, 40))[:, unit] + 0.3 * rng.normal(size=(2, 320))
    model = adapter("econml")(model_y="linear", model_t="linear", random_state=0)
    model.fit(y, t, W=rng.normal(size=(40, 30))[unit], groups=unit)
    assert np.mean(model.nuisance_scores_t) > -0.5
