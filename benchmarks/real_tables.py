"""The default on real controls and real outcomes, beside DoubleML with LightGBM."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import by, covered, options, report, rmse, share, simulate
from doubleml import DoubleMLData, DoubleMLIRM, DoubleMLPLR
from lightgbm import LGBMClassifier, LGBMRegressor
from public_tables import DEVELOPMENT, FIRST, SET_ASIDE, TABLES, complete_rows, drawn
from real_questions import NEED_UNITS, QUESTIONS, Question, ask

import augmented_dml

QUIET = {"verbose": -1, "n_jobs": 1}
SIZES = 1000, 8000, 25_000
MAIN = "a dose", "yes or no"
AVERAGES = "ATE", "ATT"


def ours(question: Question) -> tuple[float, float]:
    """The last effect, where there are several."""
    roles = {"outcome": "Y", "treatment": "T", "controls": question.controls, "missing": "none"}
    if "time" in question.options:
        result = augmented_dml.did(question.table, **roles, **question.options).overall
    else:
        result = augmented_dml.estimate(question.table, **roles, **question.options)
    return result.coef.iloc[-1], result.se.iloc[-1]


def as_data(question: Question) -> DoubleMLData:
    table = question.table
    x = pd.get_dummies(table[question.controls]).to_numpy(float)
    return DoubleMLData.from_arrays(x, table.Y.to_numpy(), table["T"].to_numpy())


def hosts_fit(question: Question):
    np.random.seed(0)
    data, booster = as_data(question), LGBMRegressor(**QUIET)
    if estimand := question.options.get("estimand"):
        score = {"ate": "ATE", "att": "ATTE"}[estimand]
        return DoubleMLIRM(data, booster, LGBMClassifier(**QUIET), score=score).fit()
    return DoubleMLPLR(data, booster, booster).fit()


def host(question: Question) -> tuple[float, float]:
    fit = hosts_fit(question)
    return fit.coef[0], fit.se[0]


def judged(method, question: Question) -> dict[str, float]:
    start = time.process_time()
    theta, se = method(question)
    return {
        "error": (theta - question.effect) / question.oracle_se,
        "se": se / question.oracle_se,
        "seconds": time.process_time() - start,
    }


def question_of(kind: str, name: str, rows: int, seed: int, folder: str | None) -> Question:
    return ask(kind, drawn(name, rows, seed, kind in NEED_UNITS, folder))


def run(name: str, rows: int, kinds: tuple[str, ...], folder: str | None, seed: int):
    for kind in kinds:
        question = question_of(kind, name, rows, seed, folder)
        found = judged(ours, question)
        if kind in MAIN + AVERAGES:
            found |= {f"its {key}": value for key, value in judged(host, question).items()}
        yield {"table": name, "rows": rows, "question": kind, "seed": seed, **found}


def describe(runs: pd.DataFrame) -> pd.Series:
    figures = {
        "draws": len(runs),
        "covers, %": share(covered(runs)),
        "RMSE": f"{rmse(runs.error):.2f}",
        "length": f"{runs.se.median():.2f}",
    }
    theirs = runs.filter(like="its ").rename(columns=lambda name: name[4:]).dropna()
    figures |= dict.fromkeys(["DoubleML covers, %", "its RMSE", "CPU ratio"], "")
    if theirs.size:
        figures["DoubleML covers, %"] = share(covered(theirs))
        figures["its RMSE"] = f"{rmse(theirs.error):.2f}"
        figures["CPU ratio"] = f"{np.exp(np.log(runs.seconds / theirs.seconds).mean()):.2f}"
    return pd.Series(figures)


def by_size(runs: pd.DataFrame) -> pd.DataFrame:
    return by(runs.sort_values("rows", kind="stable"), ["rows", "question"], describe)


def by_origin(runs: pd.DataFrame) -> pd.DataFrame:
    origin = np.select(
        [runs.table.isin([*FIRST]), runs.table.isin(SET_ASIDE)],
        ["the first ten", "the ten set aside"],
        "the other twelve",
    )
    runs = runs.assign(tables=origin, rows=np.where(runs.rows > 1000, "8,000 on", "1,000"))
    return by(runs.sort_values(["rows", "tables"]), ["rows", "tables"], describe)


def has_room(name: str, rows: int) -> bool:
    """A smaller table gives half of its rows, but only once."""
    return rows < SIZES[-1] or len(complete_rows(name)[1]) >= 2 * rows


def keep(runs: pd.DataFrame, name: str, folder: str | None) -> None:
    if folder:
        runs.to_csv(Path(folder, f"{name}.csv"), index=False)


def chosen_tables(description: str) -> tuple[argparse.Namespace, list[str]]:
    """The command's options, and the tables that they ask for."""
    settings = options(
        description,
        tables="all, or development to leave out the ten that were set aside",
        cache="a folder in which to keep the draws and each run's figures",
    )
    return settings, DEVELOPMENT if settings.tables == "development" else [*TABLES]


if __name__ == "__main__":
    settings, names = chosen_tables(__doc__)
    if "sizes" in (settings.only or ["sizes"]):
        cells = [(name, n, MAIN, settings.cache) for name in names for n in SIZES]
        runs = simulate(run, [cell for cell in cells if has_room(*cell[:2])], 3, settings)
        keep(runs, "sizes", settings.cache)
        report("real-sizes", by_size(runs), settings)
        report("real-origins", by_origin(runs), settings)
    if "questions" in (settings.only or ["questions"]):
        others = tuple(kind for kind in QUESTIONS if kind not in MAIN + NEED_UNITS)
        runs = simulate(run, [(name, 8000, others, settings.cache) for name in names], 2, settings)
        cells = [(name, 8000, NEED_UNITS, settings.cache) for name in names if TABLES[name].unit]
        runs = pd.concat([runs, simulate(run, cells, 9, settings)], ignore_index=True)
        keep(runs, "questions", settings.cache)
        report("real-questions", by(runs, ["question"], describe), settings)
