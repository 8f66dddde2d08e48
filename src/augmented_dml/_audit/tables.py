"""The analysis of a table, by learners or by exported predictions."""

from typing import Any

import numpy as np

from augmented_dml._core.data import Data
from augmented_dml._core.scores import IV_ONE_STEP, PARTIALLING_OUT
from augmented_dml._engine.analysis import Analysis
from augmented_dml._engine.fit import Specification, fit_model
from augmented_dml._nuisance.folds import draw_folds
from augmented_dml._nuisance.learners import Learners, OutOfFold
from augmented_dml._tables.roles import Columns
from augmented_dml.errors import InputError

MAX_FOLDS = 20
N_FOLDS = 5

_REFIT = """from doubleml import DoubleMLData
from sklearn.linear_model import LinearRegression
from augmented_dml import read_arrays
from augmented_dml.doubleml import AugmentedPLR

a = read_arrays(
    {arguments},
)
refit = AugmentedPLR(
    DoubleMLData.from_arrays(a.x, a.y, a.t, cluster_vars=a.clusters),
    LinearRegression(), LinearRegression(), weights=a.weights, pool="auto", random_state=0,
).fit()
print(refit.summary)"""


def table_analysis(
    columns: Columns, treatment: Any, own: Learners, seed: int, n_jobs: int | None
) -> Analysis:
    """Partialling out with the user's ``own`` learners, or else the exported predictions."""
    a = columns.arrays(treatment)
    if (labels := columns.extras.get("fold")) is None:
        folds = draw_folds(len(a.y), N_FOLDS, seed, a.clusters)
    elif 2 <= len(levels := np.unique(labels)) <= MAX_FOLDS:
        folds = [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in levels]
    else:
        raise InputError(f"The fold column must hold 2 to {MAX_FOLDS} values, not {len(levels):,}.")
    score = IV_ONE_STEP if "g_hat" in columns.extras else PARTIALLING_OUT
    data = Data(a.y, a.t[:, None], a.x, weights=a.weights, clusters=a.clusters)
    plan = Specification(score, own if own.m else _exported(columns), folds)
    return Analysis(
        origin="table" if own.m else "predictions",
        estimator="partially linear model",
        outcome=str(columns.outcome),
        treatment=str(treatment),
        position=0,
        controls=columns.controls_of(treatment),
        fit=fit_model(data, plan, n_jobs=n_jobs),
        learners=own,
        reported=None,
        refit=_refit_code(columns, treatment),
        notes=columns.notes,
    )


def _exported(columns: Columns) -> Learners:
    given = {name: OutOfFold(values[:, None]) for name, values in columns.extras.items()}
    if "m_hat" not in given or not given.keys() & {"l_hat", "g_hat"}:
        raise InputError(
            "Give the predictions of the treatment (m_hat, --m-hat) and of the outcome "
            "(l_hat, --l-hat; or g_hat, --g-hat, for the IV-type score)."
        )
    for role, name in (("m_hat", columns.treatments[0]), ("l_hat", columns.outcome)):
        target = columns.values[name]
        if role in given and np.mean((target - columns.extras[role]) ** 2) > 2 * target.var():
            columns.notes.append(
                f"{role} predicts {name} far worse than its mean does. Check that it is the "
                "right column, on the right scale: probabilities, not log odds."
            )
    return Learners.of(given["m_hat"], given.get("l_hat"), given.get("g_hat"))


def _refit_code(columns: Columns, treatment: Any) -> str:
    controls = [*columns.control_names, *(t for t in columns.treatments if t != treatment)]
    options = {"outcome": columns.outcome, "treatment": treatment, "controls": controls}
    options |= {name: value for name, value in columns.options.items() if value}
    arguments = [columns.source, *(f"{name}={value!r}" for name, value in options.items())]
    return _REFIT.format(arguments=",\n    ".join(arguments))
