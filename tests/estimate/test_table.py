import csv
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import CUBIC, OLS, as_data, fit, frame_of
from typer.testing import CliRunner

from augmented_dml import datasets, estimate, table
from augmented_dml.cli import app
from augmented_dml.errors import InputError

S = datasets.make_varying(300, random_state=0)
NAMES = ["<b>x</b>", "50%_a", "=1+1", "$a^$", "[bold]x", "_hidden", "≥65", "@\\end{tabular}"]


def named(outcome="y", treatment="t"):
    data = frame_of(S).rename(columns={"y": outcome, "t": treatment})
    return estimate(
        data, outcome=outcome, treatment=treatment, controls=..., model_y=OLS, model_t=OLS, splits=1
    )


@pytest.fixture(scope="module")
def odd():
    return table({name: named(f"{name} ", name) for name in NAMES})


def test_a_hosts_column_holds_its_own_numbers(host):
    ours, theirs = named(), fit(host, S)
    frame = table([ours, theirs.model]).to_frame()
    expected = [[ours.coef["t"], ours.se["t"]], [theirs.theta, theirs.se]]
    assert frame[["coef", "se"]].to_numpy() == pytest.approx(np.array(expected))
    assert frame.upper[1] == pytest.approx(theirs.theta + 1.959964 * theirs.se)


def test_stock_fits():
    doubleml, econml = pytest.importorskip("doubleml"), pytest.importorskip("econml.dml")
    plr = doubleml.DoubleMLPLR(as_data(S), CUBIC, OLS)
    with pytest.raises(InputError, match="no estimate"):
        table([plr])
    d = frame_of(S)
    linear = econml.LinearDML(model_y=OLS, model_t=OLS)
    linear.fit(d[["y", "x2"]], d.t, X=d[["x0", "x1"]])
    frame = table([plr.fit(), linear]).to_frame().set_index(["model", "term"])
    assert frame.coef["(1)", "d"] == plr.coef[0]
    assert frame.coef["(2) y", "t"] == linear.intercept_[0]
    assert frame.se["(2) x2", "t × x1"] == linear.coef__inference().stderr[1, 1]
    assert "(" not in repr(table([linear.fit(d.y, d.t, inference=None)])).split("t  ")[1][:40]


def test_digits_and_stars():
    result = named()
    assert f"{result.coef['t']:.2f}***" in repr(table([result], digits=2))
    assert "*" not in repr(table([result], stars=False))


def test_names_stay_text(odd):
    assert all(name in repr(odd) for name in NAMES)
    assert "<b>x" not in odd.to_html() + odd._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in odd.to_html()
    assert r"50\%\_a" in odd.to_latex()
    cells = [cell for row in csv.reader(io.StringIO(odd.to_csv())) for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    assert sum(len(ax.get_legend().get_texts()) for ax in odd.plot().figure.axes) == len(NAMES)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(odd, tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + odd.to_latex() + r"\end{document}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "t.pdf").exists()


def test_the_command_gives_pythons_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = frame_of(S).assign(t=-S.t)
    data.to_csv("data.csv", index=False)
    words = "estimate --controls x0 x1 data.csv --outcome y --treatment t --model-y linear "
    words += "--model-t linear --csv t.csv --latex t.tex --html t.html"
    run = CliRunner().invoke(app, words)
    options = {"model_y": "linear", "model_t": "linear", "controls": ["x0", "x1"]}
    result = estimate(data, outcome="y", treatment="t", **options)
    assert (run.exit_code, run.output.strip()) == (0, result.summary())
    saved = pd.read_csv("t.csv", index_col="statistic")["(1)"]
    assert float(saved["coef"]) == pytest.approx(result.coef["t"])
    assert (tmp_path / "t.tex").read_text() == table([result]).to_latex()
    assert CliRunner().invoke(app, words.replace("t.csv", "data.csv")).exit_code == 2


def test_a_stock_fit_keeps_its_outcome_when_the_data_object_moves_on():
    doubleml = pytest.importorskip("doubleml")
    data = doubleml.DoubleMLData(frame_of(S), "y", "t", ["x0"])
    first = doubleml.DoubleMLPLR(data, OLS, OLS).fit()
    data.y_col = "x1"
    assert table([first]).to_frame().outcome[0] == "y"
    with pytest.raises(InputError, match="own title"):
        table({1: first, "1": first})


def paper():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "t": rng.integers(2, size=300)})
    data = data.assign(y=3 + data.t + data.x + rng.normal(size=300), g=data.index // 5)
    return data, estimate(data, outcome="y", treatment="t", controls="x", model_y="linear")


def test_least_squares_beside_ours():
    data, ours = paper()
    ols = smf.ols("y ~ x + t", data).fit(cov_type="cluster", cov_kwds={"groups": data.g})
    journal = table(
        {"OLS": ols, "Ours": ours},
        terms=["Training", "x"],
        labels={"t": "Training", "y": "Wage"},
        rows={"Controls": True, "R²": [ols.rsquared, None]},
        baseline_mean=True,
    )
    frame = journal.to_frame()
    assert [*frame.term] == ["Training", "x", "Training"]
    assert {*frame.outcome} == {"Wage"}
    np.testing.assert_allclose(frame.se[:2], ols.bse[["t", "x"]])
    for text in (f"{ols.rsquared:.3f}", f"{ours.means.coef[0]:.2f}", "statsmodels OLS", " 60"):
        assert text in str(journal)
    assert repr(float(ols.rsquared)) in journal.to_csv()
    assert "Training" in table([ols, ours], terms="t", labels={"t": "Training"}).to_html()


def test_other_models_of_statsmodels():
    data, ours = paper()
    fits = {
        "mixed": smf.mixedlm("y ~ t", data, groups=data.g).fit(),
        "robust": smf.rlm("y ~ t", data).fit(),
        "weighted": smf.wls("y ~ t", data, weights=1 + data.g).fit(),
    }
    journal = table(fits, rows={"Year": pd.Series({"weighted": 2020, "mixed": 2019})})
    assert {*journal.to_frame().term} == {"Intercept", "t"}
    assert [c.details["Weighted"] for c in journal.columns.values()] == ["", "", "yes"]
    assert journal.to_csv().splitlines()[-1] == ",Year,2019,,2020"
    with pytest.raises(InputError, match="none of those terms"):
        table([ours, smf.ols("y ~ C(t)", data).fit()], terms="t")


def test_pyfixest():
    data, _ = paper()
    data["h"] = data.index % 8
    fit = pytest.importorskip("pyfixest").feols("y ~ t + x | g", data, vcov={"CRV1": "g+h"})
    journal = table([fit])
    np.testing.assert_allclose(journal.to_frame()[["coef", "se"]], np.c_[fit.coef(), fit.se()])
    details = journal.columns["(1)"].details
    assert [details[k] for k in ("Fixed effects", "Clusters", "Observations")] == [
        "g",
        "60 by 8",
        300,
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"terms": "age"}, "some of"),
        ({"labels": {"t": "x"}}, "same label"),
        ({"labels": ["Training"]}, "dict"),
        ({"rows": {"Controls": ["yes", "no"]}}, "each of the 1 columns"),
        ({"baseline_mean": True}, "No fit has"),
    ],
)
def test_bad_layouts(options, cause):
    with pytest.raises(InputError, match=cause):
        table([smf.ols("y ~ x + t", paper()[0]).fit()], **options)
