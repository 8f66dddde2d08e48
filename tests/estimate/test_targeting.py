"""Each row's effect, rankings and policies."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import OLS, near
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from augmented_dml import estimate, table
from augmented_dml._estimands.rules import Tree
from augmented_dml.errors import AugmentedDMLWarning, DeclinedError, InputError

LINEAR = {"model_y": "linear", "model_t": "linear"}


def campaign(n=2000, seed=0):
    """The effect is x, plus 2 in the north. So a third of all are harmed."""
    rng = np.random.default_rng(seed)
    (x, z), region = rng.normal(size=(2, n)), rng.choice(["north", "south", "west"], n)
    t, effect = 1 * (z / 2 > rng.logistic(size=n)), x + 2 * (region == "north")
    columns = {"y": 2 * z + t * effect + rng.normal(size=n), "t": t, "x": x, "z": z}
    return pd.DataFrame(columns | {"region": region, "effect": effect})


DATA, NEW = campaign(), campaign(5000, seed=1)


def run(data=DATA, **options):
    asked = {"outcome": "y", "treatment": "t", "controls": ["x", "z", "region"]}
    return estimate(data, **asked | options)


def error(found, truth):
    return np.sqrt(np.mean((np.asarray(found) - np.asarray(truth)) ** 2))


@pytest.fixture(scope="module")
def targeting():
    return run().targeting()


def test_predictions(targeting):
    assert error(targeting.predict(NEW), NEW.effect) < 0.2
    np.testing.assert_allclose(targeting.predict(), targeting.predict(DATA))


def test_noisy_rows_count_less():
    rng = np.random.default_rng(0)
    data = DATA.assign(y=DATA.y + np.exp(1.5 * DATA.z) * rng.normal(size=len(DATA)))
    assert error(run(data, **LINEAR).targeting().predict(NEW), NEW.effect) < 0.8


@pytest.mark.parametrize("seed", range(3))
def test_rows_without_events_do_not_set_the_effect(seed):
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=20_000), rng.integers(2, size=20_000)
    data = pd.DataFrame(
        {"y": 1 * (rng.random(20_000) < np.exp(x - 4) * (1 + t / 2)), "t": t, "x": x}
    )
    own = run(data, controls="x", **LINEAR).targeting()
    assert own.predict().mean() == pytest.approx(own.scores.mean(), rel=0.1)


def test_a_clear_effect_in_a_noisy_segment_is_kept():
    noise, is_north = np.random.default_rng(0).normal(size=len(DATA)), DATA.region == "north"
    own = run(DATA.assign(y=DATA.y + is_north * (20 * DATA.t + 30 * noise)), **LINEAR).targeting()
    assert own.predict()[is_north].mean() == pytest.approx(22, abs=6)


def test_blocks_with_even_chances_count_no_more_than_others():
    rng, is_north = np.random.default_rng(0), DATA.region == "north"
    t = 1 * (rng.random(len(DATA)) < np.where(is_north, 0.5, 0.1))
    data = DATA.assign(t=t, y=6 * t * is_north + rng.normal(size=len(t)))
    own = run(data, controls="x", blocks="region", model_y="linear").targeting()
    assert own.predict().mean() == pytest.approx(6 * is_north.mean(), abs=0.3)


def test_a_few_rows_can_be_printed():
    assert "Worth of the ranking" in str(run(DATA[:45], controls="x", **LINEAR).targeting())


def test_new_rows_keep_their_labels_and_may_be_a_file(targeting, tmp_path):
    rows = NEW.iloc[[7, 3, 3]].drop(columns=["y", "t"]).set_axis(["c", "a", "a"])
    found, before = targeting.predict(rows), rows.copy()
    assert [*found.index] == ["c", "a", "a"]
    np.testing.assert_allclose(found, targeting.predict(NEW).iloc[[7, 3, 3]])
    rows.rename(columns=str.upper).iloc[:, ::-1].to_csv(tmp_path / "new.csv", sep=";", index=False)
    np.testing.assert_allclose(targeting.predict(tmp_path / "new.csv"), found)
    assert rows.equals(before)


def test_rows_that_the_fit_could_not_have_read(targeting):
    with pytest.warns(AugmentedDMLWarning, match="1 rows lack x"):
        found = targeting.predict(NEW[:2].assign(x=[np.nan, 0]))
    assert [*found.isna()] == [True, False]
    with pytest.raises(InputError, match="east"):
        targeting.predict(NEW[:2].assign(region="east"))
    with pytest.raises(InputError, match="region"):
        targeting.predict(NEW.drop(columns="region"))


def test_gaps_and_dates_are_read_as_the_fit_read_them():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.index % 700, "D"))
    data.loc[::5, "x"], data.loc[::7, "region"] = np.nan, None
    own = run(data, controls=["x", "z", "region", "day"], fill_missing=True).targeting()
    some = data[30:40].assign(day=data.day.dt.strftime("%Y-%m-%d"))
    np.testing.assert_allclose(own.predict(some), own.predict()[30:40])
    policy = own.policy(depth=2)
    assert policy.predict(some).equals(policy.predict()[30:40])


def test_effects_on_some_controls_average_the_others():
    own = run().targeting(on="region")
    found = own.predict(pd.DataFrame({"region": ["north", "south"]}))
    np.testing.assert_allclose(found, [2, 0], atol=0.3)


@pytest.mark.parametrize(
    "models",
    [
        {"model_y": DecisionTreeRegressor(max_depth=1), "model_t": LogisticRegression()},
        {"model_y": OLS, "model_t": DecisionTreeRegressor(max_depth=1)},
    ],
    ids=["outcome wrong", "chances wrong"],
)
def test_one_right_model_is_enough(models):
    found = (
        run(campaign(4000), estimand="ate", splits=1, **models).targeting().projection(["x", "z"])
    )
    assert near(found.coef, found.se, [2 / 3, 1, 0], max_se=0.12)


def test_the_projection_is_least_squares_on_the_scores(targeting):
    found = targeting.projection(["x", "z"])
    expected = sm.OLS(targeting.scores, sm.add_constant(DATA[["x", "z"]])).fit(cov_type="HC3")
    np.testing.assert_allclose([found.coef, found.se], [expected.params, expected.bse], rtol=1e-3)


def test_groups_hold_the_effects_of_their_members(targeting):
    groups = targeting.groups(3)
    assert near(groups.coef, groups.se, DATA.effect.groupby(groups.members).mean(), max_se=0.15)
    np.testing.assert_allclose(groups.profile.loc["x"], DATA.x.groupby(groups.members).mean())
    assert groups.coef.is_monotonic_increasing


def test_the_rate_is_the_covariance_of_effect_and_rank(targeting):
    rate, best = targeting.rate, DATA.effect.cov(DATA.effect.rank(pct=True))
    assert near(rate.estimate, rate.se, best, max_se=0.03)
    assert rate.p_value < 1e-6
    assert "y" in targeting.plot().get_ylabel()
    assert "Worth of the ranking" in str(targeting)


def test_no_differences_are_found_where_there_are_none():
    """Each cluster has its own noise, and controls that single it out."""
    scores = []
    for seed in range(12):
        data = campaign(150, seed).reset_index()
        data["y"] += data.t * (1 - data.effect) + data.z**2
        rate = run(pd.concat([data] * 4), cluster="index", **LINEAR).targeting().rate
        scores.append(rate.estimate / rate.se)
    assert abs(np.mean(scores)) < 0.8
    assert np.std(scores) < 1.4


@pytest.mark.parametrize(
    "options", [{}, {"budget": 0.2}, {"depth": 2}, {"depth": 1, "budget": 0.3}]
)
def test_a_policy_is_worth_what_it_says(targeting, options):
    policy, gain = targeting.policy(cost=0.5, **options), NEW.effect - 0.5
    value = (gain * policy.predict(NEW)).mean()
    assert near(policy.coef, policy.se, [value, value - gain.mean()], max_se=0.07)
    assert policy.share == pytest.approx(policy.predict().mean())
    assert policy.share <= options.get("budget", 1)
    assert value > (0.35 if "budget" in options else 0.9 * gain.clip(lower=0).mean())
    assert "over none" in str(table([policy]))


def test_a_budget_is_not_spent_on_the_harmed(targeting):
    assert targeting.policy(budget=0.95).share == pytest.approx((DATA.effect > 0).mean(), abs=0.05)
    assert targeting.policy(cost=100).share == 0


def test_ties_share_a_budget_by_lot():
    policy = run(**LINEAR).targeting(on="region").policy(budget=0.1)
    chosen = policy.predict(NEW)
    assert chosen.mean() == pytest.approx(0.1, abs=0.02)
    assert {*NEW.region[chosen == 1]} == {"north"}
    assert "by lot" in policy.rule
    assert policy.predict(NEW[100:200]).equals(chosen[100:200])
    assert policy.predict(DATA).equals(policy.predict())


def test_a_tree_reads_aloud(targeting):
    assert "region is north" in targeting.policy(cost=1, depth=2).rule
    data = DATA.assign(x=pd.Timestamp("2020-07-01") + pd.to_timedelta((30 * DATA.x).round(), "D"))
    assert "x is over 2020-0" in run(data, **LINEAR).targeting("x").policy(depth=1).rule


def test_the_tree_is_the_best_of_all():
    rng = np.random.default_rng(0)
    x, gains = 1.0 * rng.integers(4, size=(60, 3)), rng.normal(size=(60, 1))
    sides = [x[:, j] > cut for j in range(3) for cut in range(4)]

    def best(rows, depth):
        if not depth:
            return max(gains[rows].sum(), 0)
        return max(best(rows & s, depth - 1) + best(rows & ~s, depth - 1) for s in sides)

    for depth in (1, 2):
        chosen = Tree.of(x, gains, np.ones(60), 1.0, depth)(gains, x)
        assert chosen @ gains[:, 0] == pytest.approx(best(np.ones(60, bool), depth))


def test_several_arms_with_their_own_costs():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=3000), rng.choice(["control", "mail", "call"], 3000)
    y = (arm == "mail") * x + (arm == "call") * (1 - x) + rng.normal(size=3000)
    own = run(pd.DataFrame({"y": y, "t": arm, "x": x}), controls="x").targeting()
    rows = pd.DataFrame({"x": [-1.5, 0, 1.5]})
    np.testing.assert_allclose(own.predict(rows).call, [2.5, 1, -0.5], atol=0.25)
    policy = own.policy(cost={"mail": 0.5, "call": 1.5})
    assert [*policy.predict(rows)] == ["call", "control", "mail"]
    assert (own.rate.loc["p_value"] < 0.001).all()


def test_rows_keep_the_labels_of_the_table():
    data = DATA.assign(y=DATA.y.mask(DATA.index % 3 == 0))[::-1]
    own = run(data, **LINEAR, drop_missing=True).targeting()
    assert [*own.scores.index] == [*data.dropna().index]
    np.testing.assert_allclose(own.predict(), own.predict(data.dropna()))


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda own: own.policy(budget=30), "share"),
        (lambda own: own.policy(depth=3), "1 or 2"),
        (lambda own: own.policy(cost="2"), "cost"),
        (lambda own: own.groups(500), "groups"),
        (lambda own: own.projection("effect"), "among the fit's controls"),
    ],
)
def test_bad_questions(targeting, ask, cause):
    with pytest.raises(InputError, match=cause):
        ask(targeting)


def test_what_cannot_be_targeted():
    with pytest.raises(DeclinedError, match="yes-or-no"):
        run(treatment="x", controls="z", **LINEAR).targeting()
    with pytest.raises(InputError, match="which outcome"):
        run(outcome=["y", "x"], controls="z", **LINEAR).targeting()
    with pytest.raises(InputError, match="Not every row's effect"):
        run(DATA.assign(t=DATA.t * (DATA.region != "west"))).targeting()


def test_a_pickled_policy_still_predicts(targeting):
    policy = targeting.policy(depth=2)
    assert pickle.loads(pickle.dumps(policy)).predict(NEW).equals(policy.predict(NEW))
