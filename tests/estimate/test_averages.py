"""The average effect on the treated and on everyone, and the overlap behind them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import OLS, QUADRATIC, as_data, fit, folds_of, frame_of, near
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

from augmented_dml import (
    Audit,
    audit,
    audit_frame,
    datasets,
    estimate,
    reestimate,
    reference,
    table,
)
from augmented_dml.cli import app
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.learners import RLearner

SAMPLE = datasets.make_programme(3000, random_state=0)
ODDS = make_pipeline(PolynomialFeatures(2, include_bias=False), LogisticRegression(C=100))
RIGHT = {"model_y": QUADRATIC, "model_t": ODDS}
EITHER = [{"model_y": QUADRATIC, "model_t": "linear"}, {"model_y": "linear", "model_t": ODDS}]
both = pytest.mark.parametrize("estimand", ["att", "ate"])


def run(sample=SAMPLE, frame=None, **options):
    frame = frame_of(sample) if frame is None else frame
    return estimate(
        frame, outcome="y", treatment="t", controls=..., **{"splits": 1, **RIGHT, **options}
    )


def truth(sample, estimand, rows=True):
    weights = {"att": sample.t, "ate": 1 + 0 * sample.t, "weighted": sample.m * (1 - sample.m)}
    return np.average(sample.theta, weights=weights[estimand] * rows)


def one_sided(arm=0):
    """Every row with a high third control is in one arm."""
    t = np.where(SAMPLE.x[:, 2] > 1, arm, SAMPLE.t)
    return replace(SAMPLE, t=t, y=SAMPLE.y + SAMPLE.theta * (t - SAMPLE.t))


@both
@pytest.mark.parametrize("models", [*EITHER, {"model_y": "auto", "model_t": "auto"}], ids=str)
def test_one_right_model_is_enough(estimand, models):
    result = run(estimand=estimand, scope="sample", **models)
    assert near(result.coef, result.se, truth(SAMPLE, estimand), max_se=0.11)
    assert abs(truth(SAMPLE, "att") - truth(SAMPLE, "ate")) > 0.45


@both
@pytest.mark.parametrize("models", EITHER, ids=["outcome", "treatment"])
@pytest.mark.slow
def test_the_errors_match_the_spread_with_one_model_wrong(estimand, models):
    scores = []
    for seed in range(60):
        sample = datasets.make_programme(600, random_state=seed)
        result = run(sample, estimand=estimand, scope="sample", folds=3, **models)
        scores.append((result.coef["t"] - truth(sample, estimand)) / result.se["t"])
    assert 0.72 < np.sqrt(np.mean(np.square(scores))) < 1.25


@pytest.mark.parametrize("estimand", ["weighted", "att", "ate"])
def test_the_scope_changes_only_the_error(estimand):
    steep = replace(SAMPLE, y=SAMPLE.y + 4 * SAMPLE.theta * SAMPLE.t, theta=5 * SAMPLE.theta)
    population, own = (run(steep, estimand=estimand, scope=s) for s in ("population", "sample"))
    assert own.coef["t"] == population.coef["t"]
    assert own.se["t"] < 0.95 * population.se["t"]
    assert near(own.coef, own.se, truth(steep, estimand), max_se=0.3)
    assert "the very rows" in own.estimand


@both
def test_segments_weights_and_clusters(estimand):
    sample = datasets.make_programme(4000, clusters=200, random_state=1)
    high, w = sample.x[:, 0] > 0, np.exp(sample.x[:, 1] ** 2 / 2)
    frame = frame_of(replace(sample, weights=w)).assign(high=high)
    result = run(frame=frame, estimand=estimand, by="high", weights="w", cluster="group", splits=2)
    expected = [truth(sample, estimand, rows * w) for rows in (~high, high)]
    assert near(result.coef, result.se, expected, max_se=0.15)
    assert result.equality.p_value["t"] < 1e-6


@pytest.mark.parametrize(("score", "estimand"), [("ATTE", "att"), ("ATE", "ate")])
def test_the_reference_and_estimate_agree_with_the_host(score, estimand):
    doubleml = pytest.importorskip("doubleml")
    folds, logistic = folds_of(SAMPLE), LogisticRegression()

    def host(**options):
        model = doubleml.DoubleMLIRM(as_data(SAMPLE), OLS, logistic, score=score, **options)
        return model.set_sample_splitting(folds)

    stock = host().fit()
    h0, h1, e = (stock.predictions[name].ravel() for name in ("ml_g0", "ml_g1", "ml_m"))
    y, t = SAMPLE.y, SAMPLE.t
    plain = reference.att(y, t, h0, e) if estimand == "att" else reference.aipw(y, t, h0, h1, e)
    assert (plain.theta, plain.se) == pytest.approx((stock.coef[0], stock.se[0]), rel=1e-8)
    # Weights that sum to one amount to centring each arm's residuals.
    odds = (1 - t) / (1 - e) * (e if estimand == "att" else 1)
    centred = h0 + np.average(y - h0, weights=odds), h1 + np.average(y - h1, weights=t / e)
    given = {"d": {"ml_g0": centred[0][:, None], "ml_g1": centred[1][:, None], "ml_m": e[:, None]}}
    ours = run(estimand=estimand, model_y=OLS, model_t=logistic, folds=folds)
    assert ours.coef["t"] == pytest.approx(host().fit(external_predictions=given).coef[0], rel=1e-8)


def test_a_binary_outcome_keeps_its_classifier():
    chances = [1 / (1 + np.exp(1 - SAMPLE.x[:, 0] - arm)) for arm in (0, 1)]
    y = 1.0 * (np.random.default_rng(1).random(3000) < np.where(SAMPLE.t, chances[1], chances[0]))
    result = run(replace(SAMPLE, y=y), estimand="att", scope="sample", model_y=LogisticRegression())
    assert near(result.coef, result.se, (chances[1] - chances[0])[SAMPLE.t == 1].mean())


@pytest.mark.parametrize(
    ("arm", "asked", "named"), [(0, "ate", "att"), (1, "ate", "weighted"), (1, "att", "weighted")]
)
@pytest.mark.parametrize("model", ["linear", "auto"])
def test_what_is_not_identified_is_refused(arm, asked, named, model):
    with pytest.raises(InputError, match=f"not identified.*estimand='{named}'"):
        run(one_sided(arm), estimand=asked, model_t=model)


@both
def test_steep_chances_are_not_refused(estimand):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=2000)
        t = 1.0 * (rng.random(2000) < 1 / (1 + np.exp(-2 * x)))
        frame = pd.DataFrame({"y": t + x + rng.normal(size=2000), "t": t, "x": x})
        result = run(frame=frame, estimand=estimand)
        assert near(result.coef, result.se, 1, max_se=0.3)


@pytest.mark.parametrize("model", ["linear", "auto"])
def test_a_few_rows_without_counterparts_widen_the_interval_and_many_are_refused(model):
    def frame(n):
        rng = np.random.default_rng(0)
        a, forced = rng.normal(size=n), np.arange(n) < 0.018 * n
        t = 1.0 * (forced | (rng.random(n) < 0.5))
        return pd.DataFrame(
            {"y": a + 10 * forced + t + rng.normal(size=n), "t": t, "a": a, "forced": forced}
        )

    result = run(frame=frame(2000), estimand="att", model_y=model, model_t=model)
    # The effect is 1 if the forced rows' 10 is their own, and 1.35 if the treatment gives it.
    assert result.confint().lower["t"] < 1 < 1.35 < result.confint().upper["t"]
    assert "Overlap is weak" in result.notes[0]
    with pytest.raises(InputError, match="not identified"):
        run(frame=frame(20_000), estimand="att", model_y="linear", model_t="linear")


@both
def test_a_trial_that_randomises_clusters_is_not_refused(estimand):
    hits = []
    for seed in range(30):
        rng, c = np.random.default_rng(seed), np.repeat(np.arange(30), 25)
        z, t, shock = rng.normal(size=30)[c], rng.permutation(30)[c] % 2, rng.normal(size=30)[c]
        frame = pd.DataFrame({"y": z + t + shock + rng.normal(size=750), "t": t, "z": z, "c": c})
        result = run(
            frame=frame, estimand=estimand, cluster="c", model_y="linear", model_t="linear"
        )
        hits.append(abs(result.coef["t"] - 1) < 1.96 * result.se["t"])
    assert np.mean(hits) >= 0.85


def test_an_outcome_that_only_the_treated_can_have():
    y = SAMPLE.t * (SAMPLE.x[:, 2] > 0)
    result = run(replace(SAMPLE, y=y), estimand="att", model_y=LogisticRegression())
    assert result.coef["t"] == pytest.approx(y.sum() / SAMPLE.t.sum())


def test_the_treated_need_overlap_only_for_themselves():
    sample = one_sided()
    result = run(sample, estimand="att", scope="sample", model_t="boosting")
    assert near(result.coef, result.se, truth(sample, "att"), max_se=0.1)


def test_trimming_says_whom_the_estimate_describes():
    sample = one_sided()
    result = run(sample, estimand="ate", scope="sample", model_t="auto", trim=0.1)
    kept = np.isin(np.arange(3000), result.overlap.chances.index)
    assert (sample.x[kept, 2] > 1.05).mean() < 0.02
    assert near(result.coef, result.se, truth(sample, "ate", kept), max_se=0.1)
    assert result.n_obs == kept.sum()
    assert f"dropped the {3000 - kept.sum():,} of 3,000 rows" in result.notes[0]
    assert "most in their mean x2" in result.notes[0]


@pytest.mark.parametrize("estimand", ["weighted", "att", "ate"])
def test_overlap_can_be_seen(estimand):
    gaps = np.where(np.arange(3000) % 9, SAMPLE.x[:, 2], np.nan)
    frame = frame_of(SAMPLE).assign(kind=np.where(SAMPLE.x[:, 0] > 0, "high", "low"), x2=gaps)
    linear = {"model_y": "linear", "model_t": "linear"}
    overlap = run(frame=frame, estimand=estimand, fill_missing=True, **linear).overlap
    balance, treated = overlap.balance, frame[frame.t == 1]
    assert [*balance.index] == ["x0", "x1", "x2", "x2 missing", "kind=high", "kind=low"]
    assert balance.treated["x2"] == pytest.approx(treated.x2.mean())
    assert balance.gap["x0"] > 0.5 > 0.1 > balance.weighted_gap.abs().max()
    rows = overlap.effective_rows
    assert rows.rows["treated"] == len(treated)
    assert (rows.effective["treated"] == pytest.approx(len(treated))) == (estimand == "att")
    assert rows.effective["untreated"] < rows.rows["untreated"]
    assert np.corrcoef(overlap.chances, SAMPLE.x[:, 0])[0, 1] > 0.9
    assert overlap.plot().get_xlabel() == "chance of treatment"


PANEL = datasets.make_panel(40, 5, random_state=0)


@pytest.mark.parametrize(
    ("frame", "options", "error", "message"),
    [
        (frame_of(PANEL), {"estimand": "att"}, DeclinedError, "is a dose"),
        (frame_of(PANEL), {"scope": "sample"}, DeclinedError, "is a dose"),
        (
            frame_of(PANEL),
            {"estimand": "ate", "fixed_effects": "group"},
            DeclinedError,
            "fixed effects",
        ),
        (None, {"estimand": "ATC"}, InputError, "Choose one of 'weighted', 'att', 'ate'"),
        (None, {"scope": "all"}, InputError, "Invalid scope"),
        (frame_of(SAMPLE).assign(t=SAMPLE.t + 1), {"estimand": "att"}, InputError, "Code it as 1"),
        (
            frame_of(SAMPLE).assign(s=(SAMPLE.m > 0.78)),
            {"estimand": "att", "by": "s", "trim": 0.4, "model_t": "linear"},
            InputError,
            "drops all of s",
        ),
        (None, {"trim": 0.1}, InputError, "Leave out trim"),
        (None, {"estimand": "att", "trim": 0.5}, InputError, "between 0 and 0.5"),
        (
            frame_of(SAMPLE).assign(t=np.arange(3000) < 3),
            {"estimand": "ate", "model_t": OLS},
            InputError,
            "fewer than 3 treated",
        ),
    ],
)
def test_refusals(frame, options, error, message):
    with pytest.raises(error, match=message):
        run(frame=frame, **options)


def test_every_summary_names_its_estimand(host):
    stock = fit(host, SAMPLE).model
    assert "weighted average" in " ".join(
        str(stock if host == "doubleml" else stock.summary()).split()
    )
    treated = run(estimand="att")
    assert "average on the treated (ATT)" in " ".join(treated.summary().split())
    text = str(table([stock, treated]))
    assert "weighted average" in text
    assert "average on the treated" in text


def test_the_command(tmp_path):
    frame_of(SAMPLE).to_csv(file := tmp_path / "data.csv", index=False)
    options = "--outcome y --treatment t --estimand ate --scope sample --trim 0.2 --splits 1"
    options += " --all-controls"
    learners = "--model-y linear --model-t linear"
    result = CliRunner().invoke(app, ["estimate", str(file), *f"{options} {learners}".split()])
    text = " ".join(result.output.split())
    for part in (
        "(ATE)",
        "the very rows",
        "Trimming dropped",
        "Effective rows",
        "Before weighting",
    ):
        assert part in text


def test_the_order_of_the_rows_does_not_matter():
    frame, options = frame_of(SAMPLE)[:600], {"estimand": "att", "model_y": KNeighborsRegressor()}
    assert run(frame=frame, **options).coef.equals(run(frame=frame[::-1], **options).coef)


@pytest.mark.parametrize(("score", "estimand"), [("ATTE", "att"), ("ATE", "ate")])
@pytest.mark.parametrize("right", [True, False])
def test_the_audit_challenges_an_irm_on_its_own_estimand(score, estimand, right):
    doubleml = pytest.importorskip("doubleml")
    np.random.seed(0)
    learners = (QUADRATIC, ODDS) if right else (OLS, LogisticRegression())
    stock = doubleml.DoubleMLIRM(as_data(SAMPLE), *learners, score=score, n_folds=3).fit()
    options = {"challenger": [QUADRATIC, ODDS], "random_state": 0}
    result = audit(stock, **options)
    assert result.verdict == ("no sensitivity found" if right else "sensitive")
    assert result.reported.estimate == stock.coef[0]
    assert near(result.challenger.estimate, result.challenger.se, truth(SAMPLE, estimand))
    assert reestimate(stock, **options).coef["d"] == result.challenger.estimate
    assert Audit.from_dict(result.to_dict()) == result
    for view in (result.summary(detail=True), result.to_html(detail=True), result.to_latex()):
        assert "Three averages" in view


@pytest.mark.slow
def test_the_audit_of_an_irm_without_overlap_names_what_is_identified():
    doubleml = pytest.importorskip("doubleml")
    stock = doubleml.DoubleMLIRM(as_data(one_sided()), OLS, LogisticRegression(), n_folds=2).fit()
    result = audit(stock, random_state=0)
    assert "poor overlap" in result.heading
    assert "estimand='att'" in result.findings[0].message


def test_the_audit_reads_a_result():
    result = audit(run(estimand="att", model_y="linear", model_t="linear"), challenger=[QUADRATIC])
    assert result.verdict == "sensitive"
    assert result.effects[0].setup.estimand == "average on the treated"


@pytest.mark.parametrize("varies", [True, False])
def test_the_audit_shows_three_averages_if_the_effect_varies(varies):
    sample = SAMPLE if varies else replace(SAMPLE, y=SAMPLE.y - (SAMPLE.theta - 1) * SAMPLE.t)
    options = {"challenger": [QUADRATIC, ODDS], "random_state": 0}
    (effect,) = audit_frame(
        frame_of(sample), outcome="y", treatment="t", controls=..., **options
    ).effects
    assert len(effect.averages) == 3 * varies
    for average, estimand in zip(effect.averages, ("weighted", "att", "ate"), strict=False):
        assert near(average.value, average.se, truth(SAMPLE, estimand), max_se=0.08)


def test_groups_ranked_by_the_r_learner_have_their_own_mean_effects():
    sample = datasets.make_programme(6000, random_state=2)
    learner = RLearner(datasets.polynomial(4), ODDS, QUADRATIC, random_state=0).fit(
        sample.y, sample.t, sample.x
    )
    groups = learner.group_effects(4)
    quarters = pd.Series(sample.theta).groupby(pd.qcut(sample.theta, 4, labels=False)).mean()
    assert near(groups.effect, groups.se, quarters.to_numpy(), max_se=0.15)
    assert groups.rows.sum() == 4800
    assert learner.variation_test().p_value < 1e-10
    with pytest.raises(InputError, match="number of groups"):
        learner.group_effects(1000)


def test_a_learner_that_memorises_finds_no_variation_where_there_is_none():
    scores, hits = [], []
    for seed in range(80):
        s = datasets.make_linear(400, random_state=seed)
        learner = RLearner(OLS, OLS, DecisionTreeRegressor(), random_state=0).fit(s.y, s.t, s.x)
        test, groups = learner.variation_test(), learner.group_effects(3)
        scores.append(test.slope / test.se)
        hits += [*(groups.lower < s.theta) & (s.theta < groups.upper)]
    assert abs(np.mean(scores)) < 0.35
    assert 0.75 < np.std(scores) < 1.25
    assert 0.9 < np.mean(hits) < 0.995


def test_groups_cover_with_a_rare_treatment():
    hits = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1000, 3))
        t = 1.0 * (rng.random(1000) < 1 / (1 + np.exp(3 - 0.7 * x[:, 0])))
        learner = RLearner(OLS, LogisticRegression(), OLS, random_state=0)
        groups = learner.fit(x[:, 0] + t + rng.normal(size=1000), t, x).group_effects()
        hits += [*(groups.lower < 1) & (groups.upper > 1)]
    assert 0.92 < np.mean(hits) < 0.995


@both
def test_one_huge_outcome_counts_in_full(estimand):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=1000), "t": np.arange(1000) % 2})
    frame["y"] = frame.a + rng.normal(size=1000) + 500 * (frame.index == 1)
    result = run(frame=frame, estimand=estimand, model_y=["linear", "lasso"], model_t="linear")
    assert result.coef["t"] == pytest.approx(1, abs=0.25)


def test_the_treated_teach_the_surface_where_the_untreated_are_few():
    rng = np.random.default_rng(0)
    a = rng.uniform(-1, 1, 1500)
    t, g = rng.binomial(1, np.where(a > 0, 0.93, 0.5)), 2 * np.sin(14 * a) * (a > 0)
    frame = pd.DataFrame({"a": a, "t": t, "y": g + t + rng.normal(size=1500)})
    result = run(frame=frame, estimand="att", model_y="auto", model_t="auto")
    assert re.search(r"Outcome model .*on both arms", str(result))
    assert near(result.coef, np.sqrt(result.se**2 - result.allowance**2), 1, max_se=0.13)


def test_the_error_allows_for_treated_rows_beyond_any_untreated_outcome():
    rng = np.random.default_rng(0)
    a, t = rng.normal(size=600), np.arange(600) % 2
    a[1] = 3.8
    g = 5 * np.exp(1.2 * a)
    frame = pd.DataFrame({"a": a, "t": t, "y": g * (1 - 0.9 * t) + rng.normal(size=600)})
    result = run(frame=frame, estimand="att", scope="sample", model_y="auto", model_t="linear")
    assert near(result.coef, result.se, -0.9 * g[t == 1].mean(), max_se=1.5)
