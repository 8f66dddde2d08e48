"""Reads a fitted DoubleMLPLPR, which works on differences or means, back onto the panel's rows."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.scores import IV_ONE_STEP, PARTIALLING_OUT
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.coefficient import fit_model
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.learners import Learners, OutOfFold
from augmented_dml.doubleml import _host
from augmented_dml.errors import InputError


def read_plpr(fit: Any, *, n_jobs: int | None) -> list[Analysis]:
    """One analysis for each treatment, on the repetition closest to the reported estimate."""
    _host.check_fitted(fit)
    if fit.predictions is None:
        raise InputError("The fit stored no predictions. Run: fit.fit(store_predictions=True)")
    return [_read_treatment(fit, j, n_jobs) for j in range(len(fit.coef))]


def _read_treatment(model: Any, j: int, n_jobs: int | None) -> Analysis:
    rep = int(np.argmin(np.abs(model.all_coef[j] - model.coef[j])))
    panel, moved = copy.copy(model.data_original), model.data_transform
    panel.set_x_d(panel.d_cols[j])
    keys = [panel.id_col, panel.t_col]
    rows = pd.MultiIndex.from_frame(panel.data[keys])
    if not rows.is_unique:
        raise InputError("Some unit has two rows in one period. Keep one row for each.")
    at = rows.get_indexer(pd.MultiIndex.from_frame(moved.data[keys]))
    data = _host.read_data(panel)

    def on_panel(values: Any) -> Any:
        """A transformed column at its own rows, and 0 at those that the host dropped."""
        full = np.zeros(len(rows))
        # A difference carries the noise of two periods.
        full[at] = np.asarray(values) / np.sqrt(2 if model.approach == "fd_exact" else 1)
        return full

    y, t = on_panel(moved.y), on_panel(moved.data[moved.d_cols[j]])
    m, l, g = (
        OutOfFold(on_panel(model.predictions[role][:, rep, j])[:, None]) if used else None
        for role, used in (
            ("ml_m", True),
            ("ml_l", model.score != "IV-type"),
            ("ml_g", model.score == "IV-type"),
        )
    )
    units, everything = panel.data[panel.id_col].to_numpy(), np.arange(len(rows))
    tested = [np.isin(units, moved.id_var[test]) for _, test in model.smpls[rep]]
    tested[0] |= ~np.any(tested, axis=0)
    folds = [(everything[~test], everything[test]) for test in tested]
    plan = Specification(PARTIALLING_OUT if g is None else IV_ONE_STEP, Learners.of(m, l, g), folds)
    return Analysis(
        origin="DoubleML",
        estimator=f"{type(model).__name__}, {model.approach}",
        outcome=str(panel.y_col),
        treatment=str(panel.d_cols[j]),
        position=0,
        fit=fit_model(replace(data, y=y, t=t[:, None]), plan, n_jobs=n_jobs),
        learners=Learners(),
        reported=(float(model.coef[j]), float(model.se[j])),
        intended=_host.read_absorbed(panel, None, {}),
        is_transformed=True,
        panel={str(name): panel.data[name].to_numpy() for name in keys},
        repetitions=model.all_coef[j].tolist(),
        notes=["The challenger absorbs the units, and learns from the controls as they are."],
    )
