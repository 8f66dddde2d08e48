"""Arms, known designs, several outcomes, lifts, compliers and counts."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import OLS, near
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

from augmented_dml import cli, estimate, table
from augmented_dml.errors import AugmentedDMLWarning, DeclinedError, InputError

LINEAR = {"model_y": "linear", "model_t": "linear"}
ARMS = np.array(["control", "A", "B"])


def trial(n=1500, pull=0.0, seed=0):
    """A adds 1 to a mean of 10, and B adds 2 + 2x. ``pull`` confounds the arms with x."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    arm = (np.outer(x, [0, pull, -pull]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y = 10 + 2 * x + (arm == 1) + (arm == 2) * (2 + 2 * x) + rng.normal(size=n)
    columns = {"y": y, "bought": 1 * (y + rng.normal(size=n) > 12), "arm": ARMS[arm], "x": x}
    return pd.DataFrame(columns | {"site": rng.integers(4, size=n), "w": rng.integers(1, 4, n)})


DATA = trial()


def run(data=DATA, **options):
    return estimate(
        data, **{"outcome": "y", "treatment": "arm", "controls": "x"} | LINEAR | options
    )


def same(a, b, rtol=1e-6):
    np.testing.assert_allclose([a.coef, a.se], [b.coef, b.se], rtol=rtol)


@pytest.mark.parametrize(
    "models",
    [
        LINEAR,
        {"model_y": "auto", "model_t": "auto"},
        {"model_y": DecisionTreeRegressor(max_depth=1), "model_t": LogisticRegression(C=100)},
        {"model_y": OLS, "model_t": DecisionTreeRegressor(max_depth=1)},
        {"model_y": [OLS, "lasso"], "model_t": "linear", "splits": 1},
    ],
    ids=["linear", "default", "outcome wrong", "chances wrong", "pool"],
)
def test_each_arm_gets_its_effect_on_everyone(models):
    result = run(trial(4000, pull=0.7), **models)
    assert [*result.coef.index] == ["A", "B"]
    assert near(result.coef, result.se, [1, 2], max_se=0.15)
    assert near(result.means.coef, result.means.se, [10, 11, 12], max_se=0.15)
    assert "on everyone" in result.estimand


def test_spellings_of_arms(tmp_path):
    right, codes = run(), DATA.arm.map({"control": 0, "A": 1, "B": 2})
    dummies = DATA.join(pd.get_dummies(DATA.arm, dtype=int))
    same(run(dummies, treatment=["A", "B"]), right)
    same(run(dummies, treatment=["A", "control", "B"]), right)
    same(run(DATA.assign(arm=codes), baseline=0), right)
    same(run(DATA.assign(arm=pd.Categorical(DATA.arm, ["A", "B", "unused", "control"]))), right)
    same(
        run(DATA.assign(arm=DATA.arm.mask(DATA.index % 2 == 0, DATA.arm.str.upper() + " "))), right
    )
    labels = {"arm": {5: "Control", 1: "A", 2: "B"}}
    DATA.assign(arm=codes.replace(0, 5)).to_stata(path := tmp_path / "d.dta", value_labels=labels)
    for baseline in (None, 5, "control"):
        same(labelled := run(path, baseline=baseline), right)
    assert [*labelled.coef.index] == ["A", "B"]


def test_two_arms_in_words_are_a_yes_or_no():
    two = DATA[DATA.arm != "control"]
    result = run(two, baseline="B")
    assert [*result.coef.index] == ["A"]
    same(result, run(two, yes="A"))


def test_a_yes_or_no_in_words_keeps_its_words():
    two = DATA[DATA.arm != "B"].replace("A", "Treatment")
    result = run(two, propensity={"treatment": 0.5})
    assert [*result.means.coef.index] == ["control", "Treatment"]
    same(result.contrast("treatment", "control"), result)
    same(result.contrast(1, 0), result)


def test_rows_lost_from_one_arm_are_noted():
    data = DATA.assign(y=DATA.y.mask((DATA.arm == "A") & (DATA.x > 0)))
    assert "share in A (1 against" in " ".join(run(data, drop_missing=True, extrapolate=True).notes)


def test_the_baseline_only_relabels():
    options = {"model_y": "auto", "model_t": "auto"}
    result, other = run(**options), run(baseline="A", **options)
    assert result.contrast("B", "A").coef.item() == pytest.approx(other.coef["B"], abs=1e-6)
    assert result.lift("B", "A").se.item() == pytest.approx(other.lift().se["B"], rel=1e-5)


def test_without_controls_these_are_the_usual_statistics():
    result, arms = run(controls=[], outcome="bought"), DATA.groupby("arm").bought
    means, errors = arms.mean()[ARMS], arms.sem()[ARMS]
    np.testing.assert_allclose([result.means.coef, result.means.se], [means, errors], rtol=5e-3)
    ratio, lift = result.ratio(), result.lift()
    assert [*ratio.coef] == pytest.approx([*(means[1:] / means.iloc[0])])
    relative = np.hypot(*(errors / means)[["control", "B"]])
    assert ratio.se["B"] == pytest.approx(ratio.coef["B"] * relative, rel=5e-3)
    np.testing.assert_allclose(lift.confint() + 1, ratio.confint())
    for derived in (ratio, lift):
        assert [*derived.p_value] == pytest.approx([*result.p_value], rel=1e-3)


@pytest.mark.parametrize("estimand", ["weighted", "att", "ate"])
def test_lifts_of_two_arms_do_not_depend_on_a_controls_origin(estimand):
    two = DATA[DATA.arm != "B"].eval("arm = arm == 'A'")
    result = run(two, estimand=estimand)
    same(result.contrast(1, 0), result)
    same(run(two.eval("x = x + 50"), estimand=estimand).lift(), lift := result.lift())
    assert near(lift.coef, lift.se, 0.1, max_se=0.01)


@pytest.mark.parametrize("shift", [-10, -20])
def test_no_lift_on_a_baseline_that_may_not_be_positive(shift):
    with pytest.raises(DeclinedError, match="zero or negative"):
        run(DATA.assign(y=DATA.y + shift)).lift()


def test_an_arm_without_events_has_a_ratio_with_room_above_zero():
    data = DATA.assign(bought=1 * ((DATA.arm != "A") & (DATA.index % 25 == 0)))
    lower, upper = run(data, outcome="bought", controls=[]).ratio().confint().loc["A"]
    assert lower == 0 < 0.1 < upper < 0.5


def test_one_outcomes_lift_may_be_withheld():
    lift = run(DATA.eval("loss = -y"), outcome=["loss", "y"]).lift()
    assert lift.to_frame().loc["loss"].isna().all(axis=None)
    np.testing.assert_allclose(
        lift.confint(joint=True).loc["y"], run().lift().confint(joint=True), atol=1e-3
    )
    assert "withheld" in str(lift)
    assert "mean of loss is -" in lift.notes[-1]


@pytest.mark.parametrize(
    "options",
    [{}, {"model_y": "auto", "model_t": "auto"}, {"folds": 3, "splits": 2}, {"by": "site"}],
    ids=str,
)
@pytest.mark.parametrize("treatment", ["arm", "w"])
def test_each_outcome_gets_what_it_gets_alone(treatment, options):
    both = run(outcome=["y", "bought"], treatment=treatment, **options)
    alone = run(outcome="bought", treatment=treatment, **options)
    count = len(alone.coef)
    np.testing.assert_allclose([both.coef[count:], both.se[count:]], [alone.coef, alone.se])
    assert 0.2 < both.cov.iloc[0, count] / both.se.iloc[0] / both.se.iloc[count] < 0.8
    assert [*table([both]).columns] == ["(1) y", "(1) bought"]
    assert len(both.plot().figure.axes) == 2
    assert str(pickle.loads(pickle.dumps(both))) == str(both)


def test_joint_statements_use_the_correlation():
    rng = np.random.default_rng(0)
    two = DATA[DATA.arm != "B"].eval("arm = arm == 'A'")
    a, b, c = rng.normal(size=(3, len(two))) + two.arm.to_numpy() / 8
    apart = run(two.assign(a=a, b=b, c=c), outcome=[*"abc"])
    copies = run(two.assign(a=a, b=2 * a, c=-a), outcome=[*"abc"])
    for result, tests in ((apart, 3), (copies, 1)):
        critical = ((result.confint(joint=True).upper - result.coef) / result.se).iloc[0]
        assert critical == pytest.approx(stats.norm.isf((1 - 0.95 ** (1 / tests)) / 2), abs=0.03)
        least = 1 - (1 - result.p_value.min()) ** tests
        assert result.adjusted_p_value.min() == pytest.approx(least, abs=0.004)
    order = apart.p_value.sort_values().index
    assert apart.adjusted_p_value[order].is_monotonic_increasing
    assert (
        apart.adjusted_p_value[order[-1]]
        < 1.1 * apart.p_value.max() + apart.adjusted_p_value[order[1]]
    )


def test_known_chances_need_no_right_model():
    rng = np.random.default_rng(0)
    hidden = rng.integers(2, size=4000)
    e = 0.2 + 0.6 * hidden
    t, x = rng.binomial(1, e), np.where(rng.random(4000) < 0.6, np.nan, rng.normal(size=4000))
    data = pd.DataFrame({"y": t + 3 * hidden + rng.normal(size=4000), "arm": t, "e": e, "x": x})
    result = run(data, propensity="e")
    assert near(result.coef, result.se, 1, max_se=0.1)
    assert result.n_obs == 4000
    same(run(data.eval("e = 1 - e"), propensity={0: "e"}), result)


def test_sizes_are_checked_against_the_chances():
    sizes = DATA.arm.value_counts()
    assert run(propensity=0.33).allocation.p_value == pytest.approx(stats.chisquare(sizes).pvalue)
    with pytest.warns(AugmentedDMLWarning, match="sizes contradict"):
        result = run(propensity={"A": 0.25, "B": 0.25})
    assert "against 750" in result.notes[-1]


def blocked(sizes, rng):
    block = np.repeat(np.arange(len(sizes)), sizes)
    t = np.concatenate([rng.permutation(size) < max(size // 3, 1) for size in sizes])
    level, effect = rng.normal(size=(2, len(sizes)))[:, block]
    x, w = rng.normal(size=len(t)), rng.integers(1, 4, len(t))
    y = 5 * level + t * (1 + effect / 3) + x + rng.normal(size=len(t))
    return pd.DataFrame({"y": y, "arm": 1 * t, "block": block, "x": x, "w": w})


def test_pairs_get_the_paired_test():
    data = blocked([2] * 100, np.random.default_rng(0))
    gaps = data.pivot(index="block", columns="arm", values="y").diff(axis=1)[1]
    result = run(data, blocks="block", controls=[])
    assert [*result.coef, *result.se] == pytest.approx([gaps.mean(), gaps.sem()], rel=0.01)


def test_large_blocks_get_neymans_error_and_their_weights():
    data = blocked([90, 300, 150], np.random.default_rng(0))
    cells, shares = data.groupby(["block", "arm"]), data.block.value_counts(normalize=True)
    within = np.sqrt((cells.y.sem() ** 2).unstack().sum(axis=1) @ shares**2)
    assert run(data, blocks="block", controls=[]).se.item() == pytest.approx(within, rel=0.03)
    means = cells.apply(lambda c: np.average(c.y, weights=c.w), include_groups=False).unstack()
    right = np.average(means[1] - means[0], weights=data.groupby("block").w.sum())
    assert run(data, blocks="block", controls=[], weights="w").coef.item() == pytest.approx(
        right, abs=2e-3
    )


@pytest.mark.parametrize(
    "sizes", [[6] * 40, [2] * 50 + [3] * 20 + [12] * 4], ids=["small", "mixed"]
)
def test_errors_in_small_blocks_are_the_spread(sizes):
    rng, runs = np.random.default_rng(0), []
    for _ in range(150):
        result = run(blocked(sizes, rng), blocks="block")
        runs.append([result.coef.item(), result.se.item()])
    coef, se = np.array(runs).T
    assert coef.mean() == pytest.approx(1, abs=0.04)
    assert se.mean() == pytest.approx(coef.std(), rel=0.15)


def test_controls_help_within_pairs():
    data = blocked([2] * 300, np.random.default_rng(0))
    result = run(data, blocks="block", model_y="auto", model_t="auto")
    assert near(
        result.coef, result.se, 1, max_se=0.8 * run(data, blocks="block", controls=[]).se.item()
    )


@pytest.mark.parametrize("weights", [[1, 4], [1, 4, 2], [1, 4, 2, 7], [1, 4, 2, 7, 3]])
@pytest.mark.parametrize("as_clusters", [False, True])
def test_small_blocks_of_unequal_units_have_no_bias(weights, as_clusters):
    """The blocks are every assignment there is of the same units, so the error is the bias."""
    w = np.array(weights)
    draws = [np.isin(np.arange(len(w)), some) for some in combinations(range(len(w)), len(w) // 2)]
    t, w = np.ravel(draws * 6), np.tile(w, 6 * len(draws))
    data = pd.DataFrame({"y": np.sin(w) + t * w, "arm": t, "w": w, "unit": np.arange(len(t))})
    data["block"], options = data.unit // len(weights), {"weights": "w"}
    if as_clusters:
        data, options = data.loc[data.index.repeat(w)], {"cluster": "unit"}
    for estimand in ("ate", "att"):
        result = run(data, controls=[], blocks="block", estimand=estimand, **options)
        assert result.coef.item() == pytest.approx(np.average(w, weights=w))


def test_segments_across_blocks_keep_the_blocking():
    data = blocked([200, 200, 200], np.random.default_rng(0)).eval("y = y + 40 * block")
    result = run(data, blocks="block", by="w")
    alone = run(data[data.w == 2], blocks="block")
    assert result.se[2] == pytest.approx(alone.se.item(), rel=0.1)
    assert result.coef[2] == pytest.approx(alone.coef.item(), abs=alone.se.item() / 3)


def test_a_block_without_an_arm_is_named():
    data = DATA.assign(site=DATA.site.mask((DATA.arm == "A") & (DATA.index < 30), 9))
    result = run(data, blocks="site")
    assert "1 block without some arm (9)" in result.notes[0]
    same(result, run(data[data.site != 9], blocks="site"))


def test_a_categorys_only_row_leaves_the_error_finite():
    data = DATA.assign(kind=np.where(DATA.index == 0, "lone", "usual"))
    same(run(data, controls=["x", "kind"], propensity=1 / 3), run(propensity=1 / 3), rtol=0.02)


def test_many_arms_of_which_one_has_no_chance_in_places():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=20_000), rng.integers(25, size=20_000)
    data = pd.DataFrame({"y": arm + x + rng.normal(size=20_000), "arm": arm, "x": x})
    result = run(data, baseline=0)
    assert np.abs((result.coef - np.arange(1, 25)) / result.se).max() < 3.5
    with pytest.raises(InputError, match=r"at one end of x, have next to no arm=7 rows"):
        run(data.query("arm != 7 or x < 0"), baseline=0)


def offer(n=3000, strength=1.0, always=0.15, seed=0):
    """Compliers have a mean x of 0.4 and gain 2. Those who always take part gain 5."""
    rng = np.random.default_rng(seed)
    x, u = rng.normal(size=n), rng.random(n)
    z = 1 * (x / 2 > rng.logistic(size=n))
    complies = (u > always) & (rng.random(n) < strength * np.where(x > 0, 0.9, 0.3))
    t = 1 * ((u <= always) | (complies & (z == 1)))
    y = 10 + x + t * np.where(complies, 2, 5) + rng.normal(size=n)
    return pd.DataFrame({"y": y, "arm": t, "z": z, "x": x, "site": rng.integers(2, size=n)})


@pytest.mark.parametrize("models", [LINEAR, {"model_y": "auto", "model_t": "auto"}, {"folds": 3}])
def test_the_compliers_effect(models):
    result = run(offer(), instruments="z", estimand="late", **models)
    share, profile, means = result.complier_share, result.compliers.loc["x"], result.means
    assert near(result.coef, result.se, 2, max_se=0.2)
    assert near(share.coef, share.se, 0.51, max_se=0.02)
    assert result.itt.coef.item() / share.coef.item() == pytest.approx(result.coef.item(), 1e-3)
    assert near(profile.compliers, profile.se, 0.4, max_se=0.05)
    assert near(means.coef, means.se, [10.4, 12.4], max_se=0.2)
    assert "Intention to treat" in str(result)


def test_an_offer_in_words_is_the_one_that_raises_take_up():
    data = offer(always=0)
    named = data.assign(z=np.where(data.z, "invited", "waitlist"))
    named["arm"] = np.where(data.arm, "drug", "placebo")
    options = {"instruments": "z", "estimand": "att"}
    result = run(named, **options, propensity={"invited": 0.5})
    same(result.itt, run(data, **options, propensity=0.5).itt)
    assert "waitlist as 0, invited as 1" in str(result)
    assert "negative" in run(data.eval("z = 1 - z"), instruments="z", estimand="late").notes[-1]


def test_without_controls_it_is_walds():
    data = offer()
    result = run(data, instruments="z", estimand="late", controls=[])
    same(result, run(data, instruments="z", controls=[]), rtol=2e-3)
    same(run(data, instruments="z", propensity=0.5, controls=[]), result)


@pytest.mark.parametrize("by", [None, "site"])
def test_a_useless_instrument_bounds_nothing(by):
    result = run(offer(strength=0), instruments="z", estimand="late", by=by)
    assert np.isinf(result.confint()).all(axis=None)
    assert result.p_value.notna().all()


def test_full_compliance_is_the_average_on_everyone():
    data = offer().eval("arm = z")
    result = run(data, instruments="z", estimand="late")
    np.testing.assert_allclose(result.confint(), run(data, estimand="ate").confint(), rtol=1e-5)


def test_the_treated_are_the_compliers_if_nobody_unoffered_takes_part():
    data = offer(always=0).eval("y = y + arm * x")
    result = run(data, instruments="z", estimand="att")
    assert near(result.coef, result.se, 2 + data.x[data.arm == 1].mean(), max_se=0.1)
    assert "Nobody is treated where z is 0" in result.estimand
    with pytest.raises(DeclinedError, match="treated where 'z' is 0"):
        run(offer(), instruments="z", estimand="att")


COUNTED = DATA[:400].assign(x=DATA.x.round(1), t=1 * (DATA.arm == "A"), n=DATA.index[:400] % 5)
COUNTED = COUNTED.assign(z=COUNTED.t ^ (COUNTED.index % 7 == 0), town=COUNTED.index % 37)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"outcome": ["y", "bought"], "weights": "w"},
        {"blocks": "site", "by": "w"},
        {"cluster": "town", "propensity": 1 / 3},
        {"treatment": "t"},
        {"treatment": "t", "fixed_effects": "site", "cluster": [], "estimand": "weighted"},
        {"treatment": "t", "estimand": "att", "scope": "sample"},
        {"treatment": "t", "instruments": "z"},
        {"treatment": "t", "instruments": "z", "estimand": "late"},
        {"folds": 3, "splits": 1},
    ],
    ids=str,
)
def test_frequency_is_repeating_the_rows(options):
    result = run(COUNTED, frequency="n", **options)
    right = run(COUNTED.loc[COUNTED.index.repeat(COUNTED.n)], **options)
    same(result, right, rtol=1e-5)
    assert (result.n_obs, result.notes) == (right.n_obs, right.notes)
    if "instruments" not in options:
        np.testing.assert_allclose(result.sensitivity(), right.sensitivity(), rtol=1e-4)


def test_a_table_of_four_counts():
    data = pd.DataFrame({"arm": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [9000, 3, 9000, 1]})
    rows = data.loc[data.index.repeat(data.n)]
    for estimand in ("weighted", "ate"):
        options = {"controls": [], "estimand": estimand, "model_y": "auto", "model_t": "auto"}
        same(run(data, frequency="n", **options), run(rows, **options))


@pytest.mark.parametrize("estimand", ["weighted", "ate"])
def test_the_search_sees_all_that_large_counts_show(estimand):
    cells = pd.DataFrame(np.indices((2, 2, 2, 2)).reshape(4, -1).T, columns=["a", "b", "arm", "y"])
    both = cells.a * cells.b
    e, risk = 0.3 + 0.3 * both, 0.2 + 0.01 * both + 0.05 * cells.arm
    cells["n"] = (1e8 * np.where(cells.arm, e, 1 - e) * np.where(cells.y, risk, 1 - risk)).round()
    result = estimate(
        cells, outcome="y", treatment="arm", controls=[*"ab"], frequency="n", estimand=estimand
    )
    assert near(result.coef, result.se, 0.05, max_se=6e-5)
    wrong = smf.wls("y ~ arm + a + b", cells, weights=cells.n).fit().params.arm
    assert abs(wrong - 0.05) > 10 * result.se.item()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.replace("control", "C"), {}, "baseline='A'"),
        (DATA, {"baseline": "D"}, "'D' is no arm"),
        (DATA, {"treatment": "x", "controls": [], "baseline": 0}, "2 to 50 arms"),
        (DATA, {"estimand": "weighted"}, "mixes the effects"),
        (DATA, {"estimand": "att"}, "other rows"),
        (DATA, {"fixed_effects": "site"}, "blocks="),
        (DATA, {"propensity": 0.5}, "add up to 1.5"),
        (DATA, {"propensity": [0.2, 0.4, 0.4]}, "a dict"),
        (DATA, {"propensity": {"A": 0.4}}, "each of the 3 arms"),
        (DATA, {"propensity": {"A": "w", "B": 0.3}}, "not percentages"),
        (DATA, {"propensity": 1 / 3, "model_t": "forest"}, "need no learner"),
        (DATA, {"treatment": "w", "blocks": "site"}, "name the baseline"),
        (DATA.assign(site=DATA.arm), {"blocks": "site"}, "name those as the cluster"),
        (DATA.query("site > 0 or arm != 'B'"), {"by": "site", "propensity": 1 / 3}, "B, site = 0"),
        (DATA.assign(y=DATA.y.mask(DATA.arm == "B")), {"drop_missing": True}, "arm 'B' is left"),
        (DATA.assign(w=DATA.w / 2), {"frequency": "w"}, "weights="),
        (DATA, {"estimand": "late"}, "needs a yes-or-no instrument"),
        (DATA.assign(c=1), {"outcome": ["y", "c"]}, "'c' is constant"),
        (DATA, {"outcome": ["y", "x"]}, "cannot be a control"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, options, message):
    with pytest.raises((InputError, DeclinedError), match=message):
        run(data, **options)


def test_the_command(tmp_path):
    DATA.to_csv(path := tmp_path / "d.csv", index=False)
    words = "--outcome y bought --treatment arm --baseline A --controls x --model-y linear "
    words += "--propensity control=0.33 B=0.33 --show lift"
    printed = CliRunner().invoke(cli.app, ["estimate", str(path), *words.split()]).output
    chances = {"control": 0.33, "B": 0.33}
    right = run(outcome=["y", "bought"], baseline="A", propensity=chances).lift()
    assert printed.strip() == str(right)


def test_numbered_arms_are_named_by_their_column():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"looks": rng.integers(3, size=300), "y": rng.normal(size=300)})
    result = estimate(
        data.assign(x=data.index % 7), outcome="y", treatment="looks", controls="x", baseline=1
    )
    assert f"of {(data.looks == 2).sum()} looks=2" in str(result)
