"""Reads a fitted DoubleMLDIDMulti, without changing it."""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.averages import NAMES, Arms
from augmented_dml._did.analysis import Predicted, StaggeredAnalysis
from augmented_dml._did.plan import Plan
from augmented_dml._did.reading import as_label, read_study
from augmented_dml._did.result import DiD
from augmented_dml._estimands.differences import Cell, Comparison
from augmented_dml._tables.options import Reading
from augmented_dml._tables.roles import Roles
from augmented_dml.doubleml import _host
from augmented_dml.doubleml._read_irm import outcome_models
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.column import Column, details, models_note
from augmented_dml.report.text import time_text

_TITLES = {"Group": "cohort", "Time": "period", "Event Study": "time since adoption"}


def read_did_multi(fit: Any) -> StaggeredAnalysis:
    """The host's mean by group, on the repetition closest to the reported estimate."""
    _host.check_fitted(fit)
    if not fit.panel:
        raise DeclinedError(
            "With panel=False the host has other models than the challenger, and assumes that the "
            "groups' make-up is fixed. Set it beside did(..., group=...) in a table."
        )
    table = _host.data_object(fit)
    cells = {
        _cell(fit, *gt): own for gt, own in zip(fit.gt_combinations, fit.modellist, strict=True)
    }
    after = [cell for cell in cells if cell.period >= cell.cohort]
    models = {c: cells[c] for c in after if c.base == c.cohort - 1 - fit.anticipation_periods}
    if not models:
        raise DeclinedError(
            "The audit compares changes since the last period before treatment, and this fit has "
            "none. Fit it with gt_combinations='standard'."
        )
    if any(model.predictions is None for model in models.values()):
        raise InputError("The fit's predictions were not stored. Run: fit.fit()")
    cohorts = pd.Series([model.g_value for model in models.values()])
    sizes = cohorts.map(lambda g: np.sum(table.d == g)) / cohorts.groupby(cohorts).transform("size")
    shares = dict(zip(models, sizes / sizes.sum(), strict=True))
    mean = reduce(add, (models[cell].framework * share for cell, share in shares.items()))
    reported, own, rep = _host.nearest_repetition(mean)

    def arms(comparison: Comparison) -> Predicted | None:
        model = models.get(comparison.cell)
        return None if model is None else _arms(model, comparison, rep, table.x_cols)

    def same_mean(other: DiD) -> DiD:
        if shares.keys() - {*other._account.codes}:
            raise DeclinedError("A cell has too few units to audit. Leave it out of the fit.")
        members = np.array([[shares.get(cell, 0.0) for cell in other._account.codes]])
        used, index = pd.Series(members[0] > 0), pd.Index(["mean by cohort"])
        within = None if used.equals(other._account.cells.event >= 0) else used
        return replace(other, _pools=((members, True),), _index=index, _within=within)

    notes = ["The mean by group is audited."]
    if len(models) < len(after):
        notes.append("Only changes since the last period before treatment count in it.")
    learners, name = _learners(fit), type(fit).__name__
    plan = _plan(fit, table)
    return StaggeredAnalysis(
        "DoubleML", name, plan, reported, own, arms, same_mean, learners, fit.n_folds, notes
    )


def _cell(fit: Any, cohort: Any, base: Any, period: Any) -> Cell:
    return Cell(*np.searchsorted(fit.t_values, [cohort, period, base]).tolist())


def _plan(fit: Any, table: Any) -> Plan:
    """The same question, as ``did`` would read it."""
    start = pd.Series(table.d)
    is_never = start.isna() | (start == fit.never_treated_value)
    columns = {table.t_col: table.t, table.g_col: start.mask(is_never).to_numpy()}
    roles = Roles(
        table.y_col,
        table.g_col,
        table.x_cols,
        None,
        None,
        table.id_col,
        extras={"time": table.t_col},
    )
    anticipation, reading = fit.anticipation_periods, Reading(fill_missing=True, missing="none")
    frame = table.data.assign(**columns)
    study = read_study(
        frame, roles, reading, is_start=True, is_panel=True, anticipation=anticipation
    )
    learners = _host.cell_learners(fit)
    own = ("auto" if _host.is_placeholder(e) or e is None else e for e in learners)
    never_only = fit.control_group == "never_treated"
    return Plan(study, never_only, anticipation, next(own), next(own))


def _arms(model: Any, comparison: Comparison, rep: int, controls: list[str]) -> Predicted:
    data, units, stored = comparison.data, model.id_positions, model.data_subset
    pairs = [
        (comparison.blocks, units),
        (data.y, stored.y_diff),
        (data.t[:, 0], stored.G_indicator),
    ]
    for now, then in (*pairs, (data.x, stored[controls])):
        if now.shape != then.shape or not np.allclose(now, then.astype(float), equal_nan=True):
            raise InputError(
                "The data have changed since the fit. Make the model anew, and fit it."
            )
    found = {name: values[units, rep, 0] for name, values in model.predictions.items()}
    e = found.get("ml_m", np.full(len(units), data.t.mean()))
    models = outcome_models(data, "att", model.learner["ml_g"], model.smpls[rep])
    return Arms.of_two(e, found["ml_g0"], found["ml_g1"]), models


def _learners(fit: Any) -> tuple[str, str]:
    of_y, of_t = _host.cell_learners(fit)
    return _host.learner_in_words(of_y), "none" if of_t is None else _host.learner_in_words(of_t)


def cells_column(fit: Any) -> Column:
    """The numbers of its ``summary``, named as ``did`` names its cells."""
    _host.check_fitted(fit)
    table, names = _host.data_object(fit), []
    for gt in fit.gt_combinations:
        cohort, base, period = (
            time_text(pd.Timestamp(v) if isinstance(v, np.datetime64) else as_label(v)) for v in gt
        )
        cell = _cell(fit, *gt)
        is_usual = cell.base == cell.cohort - 1 - fit.anticipation_periods
        names.append(f"cell {cohort}, {period}" + ("" if is_usual else f", since {base}"))
    lower = details(
        type(fit).__name__,
        fit.score,
        rows=len(table.data),
        estimand=NAMES["att"],
        clusters=[int(table.n_ids)] if fit.panel else [],
        splits=fit.n_rep,
    )
    lower["Comparison"] = fit.control_group.replace("_", " ")
    return Column(
        str(table.y_col), _host.terms(names, fit.framework), lower, [models_note(*_learners(fit))]
    )


def means_column(means: Any) -> Column:
    """The numbers of what ``aggregate`` returns, which does not know its outcome."""
    title = _TITLES.get(means.aggregation_method_name, means.aggregation_method_name)
    kind = {"period": "time", "time since adoption": "event"}.get(title, title)
    names = [f"{kind} {name.removesuffix('.0')}" for name in means.aggregation_names]
    cells = (means.additional_parameters or {}).get("gt_combinations", ())
    # Our placebo effects run from one base period, which the host's need not.
    if len({gt[:2] for gt in cells}) > len({gt[0] for gt in cells}):
        names = [name + ", on the host's base" * name.startswith("event -") for name in names]
    terms = _host.terms([f"mean by {title}"], means.overall_aggregated_framework)
    splits, known = means.aggregated_frameworks.n_rep, means.additional_information or ""
    lower = details("DoubleMLDIDMulti", "", rows=None, estimand=NAMES["att"], splits=splits)
    notes = [f"{line.strip()}." for line in known.splitlines() if line.strip()]
    return Column("", terms + _host.terms(names, means.aggregated_frameworks), lower, notes)
