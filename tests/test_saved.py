"""A loaded result gives what the saved one gave, and holds no rows."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from typer.testing import CliRunner

from augmented_dml import audit, cli, did, estimate, load, reestimate, table
from augmented_dml.errors import DeclinedError, InputError

LINEAR = {"model_y": "linear", "model_t": "linear"}
SAMPLES = ROOT / "tests" / "data" / "saved"


def world(n=1200):
    rng = np.random.default_rng(0)
    (x, u, z2), z, unit = rng.normal(size=(3, n)), rng.integers(2, size=n), np.arange(n) // 6
    data = pd.DataFrame({"x": x, "z": z, "z2": z2, "unit": unit, "firm": rng.integers(25, size=n)})
    data["day"] = pd.to_datetime(2001 + np.arange(n) % 6, format="%Y")
    data["start"] = pd.to_datetime(rng.choice([2003, 2005, 2030], n)[unit], format="%Y")
    data["t"], data["dose"] = 1 * (2 * z + x / 2 + u > 1), 5 + x + z + z2 + u
    data["arm"], data["side"] = rng.choice(["control", "A", "B"], n), rng.choice(["e", "w"], n)
    data["y"] = 10 + x + data.t * (1 + x) + data.dose / 2 + rng.normal(size=n)
    return data.assign(rare=1 * (rng.random(n) < 0.02), region=unit % 30, size=unit // 10 % 20)


DATA = world()


def run(data=DATA, **options):
    return estimate(data, **{"outcome": "y", "treatment": "t", "controls": "x"} | LINEAR | options)


def staggered(data=DATA, **options):
    roles = {"outcome": "y", "start": "start", "unit": "unit", "time": "day", "controls": "x"}
    return did(data, **roles | LINEAR | options)


RESULTS = {
    "coefficient": run,
    "default": lambda: run(model_y="auto", model_t="auto", estimand="att"),
    "splits": lambda: run(model_y=["linear", "lasso"], splits=2),
    "arms": lambda: run(treatment="arm", outcome=["y", "rare"], by="side", propensity=1 / 3),
    "two ways": lambda: run(treatment="arm", cluster=["unit", "firm"]),
    "compliers": lambda: run(instruments="z", estimand="late"),
    "instruments": lambda: run(treatment="dose", instruments=["z", "z2"]),
    "fixed effects": lambda: run(treatment="dose", fixed_effects="unit"),
    "slope": lambda: run(treatment="dose", estimand="slope"),
    "intervals": lambda: run(DATA.assign(part=pd.cut(DATA.z2, [-9, 0, 9])), by="part"),
    "dates": lambda: run(DATA.assign(day=DATA.day.dt.date), by="day"),
    "periods": lambda: run(DATA.assign(day=DATA.day.dt.to_period("Q")), by="day"),
    "lift": lambda: run(treatment="arm").lift(),
    "curve": lambda: run(treatment="dose").curve([5, 6, 99]),
    "groups": lambda: run().targeting().groups(),
    "policy": lambda: run().targeting().policy(depth=1),
    "did": staggered,
    "did, unbalanced": lambda: staggered(DATA[DATA.index % 7 > 0], cluster=["region", "size"]),
    "did, a window": lambda: staggered().by("event", (-2, 1)),
}
QUESTIONS = """
    r; r.cov; r.confint(0.9,joint=True); r.adjusted_p_value; r.origin; table([r]); r.n_obs;
    r.means; r.lift(); r.ratio().confint(); r.contrast('B','A'); r.sensitivity(); r.elasticity();
    r.itt; r.complier_share; r.robust_confset(); r.first_stage; r.overidentification; r.equality;
    r.allocation; r.allowance; r.n_splits; r.pool_summary; r.profile; r.rule; r.pretrends;
    r.by('event').overall; r.by('cohort').sensitivity(); r.by('cell').cov; r.by('time'); r.overall;
    r.by('event',(0,1),True).overall; table([r],baseline_mean=True)
"""


def answer(question, result):
    try:
        return eval(question, {"r": result, "table": table})
    except (AttributeError, DeclinedError, InputError) as error:
        return repr(error)


def assert_same(found, expected):
    if hasattr(expected, "confint"):
        assert str(found) == str(expected)
        found, expected = found.to_frame(), expected.to_frame()
    if isinstance(expected, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(*map(pd.DataFrame, (found, expected)), rtol=1e-6, atol=1e-12)
    elif isinstance(expected, list):
        np.testing.assert_allclose(found, expected)
    else:
        assert str(found) == str(expected)


@pytest.mark.parametrize("name", RESULTS)
def test_a_loaded_result_gives_the_same_answers(name, tmp_path):
    result, path = RESULTS[name](), tmp_path / "result.json"
    result.save(path)
    load(path).save(path)
    loaded = load(path)
    assert type(loaded) is type(result)
    for question in map(str.strip, QUESTIONS.split(";")):
        assert_same(answer(question, loaded), answer(question, result))
    assert loaded.plot().get_xlabel() == result.plot().get_xlabel()


@pytest.mark.parametrize("make", [run, staggered])
def test_the_size_does_not_grow_with_the_rows(make, tmp_path):
    for n in (1200, 19_998):
        make(world(n)).save(tmp_path / str(n))
    small, large = ((tmp_path / name).stat().st_size for name in ("1200", "19998"))
    assert large < min(small + 200, 30_000)


def test_the_file_records_how_it_was_made(tmp_path):
    halves = np.arange(600), np.arange(600, 1200)
    run(random_state=7, folds=[halves, halves[::-1]], drop_missing=True).save(tmp_path / "a")
    content = json.loads((tmp_path / "a").read_text())
    assert (content["call"], content["seed"]) == ("estimate", 7)
    wanted = {"treatment": "t", "folds": "given", "drop_missing": True}
    assert wanted.items() <= content["options"].items()
    assert content["versions"]["numpy"] == np.__version__
    assert {reestimate(fit).origin["call"] for fit in (run(), staggered())} == {"reestimate"}


@pytest.mark.parametrize(
    ("name", "ask"),
    [
        *(("coefficient", ask) for ask in ("r.overlap", "r.folds", "r.targeting()", "audit(r)")),
        ("slope", "r.curve()"),
        ("compliers", "r.compliers"),
        ("groups", "r.members"),
        ("policy", "r.predict()"),
        ("did", "audit(r)"),
    ],
)
def test_what_needs_the_rows_says_so(name, ask, tmp_path):
    RESULTS[name]().save(tmp_path / "a")
    with pytest.raises(DeclinedError, match="needs the rows"):
        eval(ask, {"r": load(tmp_path / "a"), "audit": audit})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:500], "damaged"),
        (lambda text: text.replace('"rows":1200', '"rows":1201'), "damaged"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "later version"),
        (lambda text: "[1]", "not a saved result"),
    ],
)
def test_bad_files(change, cause, tmp_path):
    (tmp_path / "a").write_text(change((SAMPLES / "1-arms.json").read_text()))
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "a")


def test_another_layout_is_no_damage(tmp_path):
    content = json.loads((SAMPLES / "1-arms.json").read_text())
    (tmp_path / "a").write_text(json.dumps(content, indent=2, sort_keys=True), newline="\r\n")
    assert str(load(tmp_path / "a")) == str(load(SAMPLES / "1-arms.json"))


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_stored_samples_open(path):
    """Beside each are some questions, and the estimates and errors that they had when saved."""
    expected = pd.read_csv(path.with_suffix(".csv"))
    for question, rows in expected.groupby("question"):
        found = eval(question, {"r": load(path)})
        np.testing.assert_allclose(np.c_[found.coef, found.se], rows[["coef", "se"]], rtol=1e-9)
        assert str(found)


def test_the_commands_save(tmp_path):
    DATA.to_parquet(data := tmp_path / "data.parquet")
    for words in ("estimate --treatment t", "did --start start --unit unit --time day --by event"):
        name, *roles = f"{words} --outcome y --no-controls --save".split()
        output = CliRunner().invoke(cli.app, [name, str(data), *roles, str(tmp_path / "a")]).output
        assert str(load(tmp_path / "a")) in output
    assert CliRunner().invoke(cli.app, [name, str(data), *roles, str(data)]).exit_code == 2
