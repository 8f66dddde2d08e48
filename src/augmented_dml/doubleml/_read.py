"""Reads a fitted DoubleMLPLR or DoubleMLPLIV, stock or ours, without changing it."""

import copy
from typing import Any

import numpy as np

from augmented_dml._core.data import Data
from augmented_dml._core.scores import IV_ONE_STEP, PARTIALLING_OUT
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.coefficient import Fit, fit_model
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.estimators import unset_seeds
from augmented_dml._learning.foreign.learners import Learner, Learners, OutOfFold
from augmented_dml._learning.foreign.twins import regressor_twin
from augmented_dml.doubleml import _host, _learners
from augmented_dml.doubleml._as_fitted import unchanged_data
from augmented_dml.doubleml._base import Augmented
from augmented_dml.doubleml._learners import ROLES
from augmented_dml.errors import InputError


def read_plr(fit: Any, *, seed: int, n_jobs: int | None) -> list[Analysis]:
    """One analysis for each treatment, on the repetition closest to the reported estimate."""
    _host.check_fitted(fit)
    if getattr(fit, "partialZ", False):
        raise InputError(
            "The audit needs a fit that partials out the controls alone. Fit the model itself."
        )
    if _host.instruments_in_turn(_host.data_object(fit)):
        raise InputError(f"The challenger would share this fit's flaw. {_host.IN_TURN}")
    if callable(fit.score):
        raise InputError(
            "A callable score cannot be audited, because its residuals are unknown. "
            "Fit the same learners with score='partialling out' or score='IV-type'."
        )
    return [_read_treatment(fit, j, seed, n_jobs) for j in range(len(fit.coef))]


def _read_treatment(model: Any, j: int, seed: int, n_jobs: int | None) -> Analysis:
    rep = int(np.argmin(np.abs(model.all_coef[j] - model.coef[j])))
    run = model._runs[j, rep] if isinstance(model, Augmented) else None
    table = copy.copy(run.data_object) if run else unchanged_data(model)
    name = table.d_cols[j]
    table.set_x_d(name)
    intended = model._read(table) if run else _host.read_absorbed(table, None, {})
    own_seed = run.seed if run else None
    notes = []
    if model.n_rep > 1:
        notes.append(f"Of {model.n_rep} splits, the one nearest the reported median is audited.")
    if run and run.specification:
        fit, own = fit_model(intended, run.specification, n_jobs=n_jobs), run.specification.own
    elif intended.z is not None:
        fit, own = _hosts_instrumental_fit(model, _host.read_data(table), (rep, j), seed, n_jobs)
    else:
        data = _host.read_data(table)
        seed = seed if own_seed is None else own_seed
        found = {role: _learners.learner(model, role, name, rep, seed) for role in ROLES}
        # The host records no loss for predictions that it did not make itself.
        found |= {
            role: None for role, loss in model.nuisance_loss.items() if np.isnan(loss[rep, j])
        }
        if "ml_g" not in model.learner and found["ml_l"] is None:
            found["ml_g"] = None
        fit, own = _hosts_fit(model, data, found, (rep, j), n_jobs), Learners.of(*found.values())
        if data.clusters is not None:
            notes.append("DoubleML weights clustered folds, which moves its estimate slightly.")
    return Analysis(
        origin="DoubleML",
        estimator=type(model).__name__,
        outcome=str(table.y_col),
        treatment=str(name),
        position=0,
        fit=fit,
        learners=own,
        reported=(float(model.coef[j]), float(model.se[j])),
        intended=intended,
        repetitions=model.all_coef[j].tolist(),
        unseeded=[
            tuned
            for role, fitted in zip(ROLES, (own.m, own.l, own.g), strict=True)
            if fitted and own_seed is None and role in model.learner and intended.z is None
            for tuned in [_learners.learner(model, role, name, rep, None)]
            if tuned and unset_seeds(tuned.estimators[0])
        ],
        notes=notes,
        instruments=table.z_cols or (),
        panel={k: table.data[k].to_numpy() for k in intended.fixed_effects if k in table.data},
    )


def _hosts_instrumental_fit(
    model: Any, data: Data, at: tuple[int, int], seed: int, n_jobs: int | None
) -> tuple[Fit, Learners]:
    """A fit from the stored predictions, and the learners that can join the challenger."""
    if model.predictions is None:
        raise InputError("The fit's predictions were not stored. Run: fit.fit()")
    rep, j = at
    given = {name: values[:, rep, j] for name, values in model.predictions.items()}
    own = _learners.by_role(model, model._dml_data.d_cols[j], rep, seed)
    score = IV_ONE_STEP if model.score == "IV-type" else PARTIALLING_OUT
    plan = _learners.specify(score, own, given, [], model.smpls[rep])
    g = [regressor_twin(learner, seed) for learner in own["ml_g"] or own["ml_l"]]
    return fit_model(data, plan, n_jobs=n_jobs), Learners(own["ml_m"], own["ml_l"], g)


def _hosts_fit(
    model: Any,
    data: Data,
    found: dict[str, Learner | None],
    at: tuple[int, int],
    n_jobs: int | None,
) -> Fit:
    """A fit under one of the host's scores, from its stored predictions where it has them."""
    rep, j = at
    stored = {
        role: OutOfFold(values[:, rep, [j]])
        for role, values in (model.predictions or {}).items()
        if np.isfinite(values[:, rep, j]).all()
    }
    score = IV_ONE_STEP if model.score == "IV-type" else PARTIALLING_OUT
    m, l, g = (stored.get(role, found[role]) for role in ROLES)
    if m is None or (g if score.fits_g else l) is None:
        raise InputError(
            "The fit's external predictions were not stored. "
            "Run: fit.fit(external_predictions=..., store_predictions=True)"
        )
    fit = fit_model(
        data, Specification(score, Learners.of(m, l, g), model.smpls[rep]), n_jobs=n_jobs
    )
    for role, target in (("ml_m", data.t), ("ml_l", data.y)):
        if role in stored and (learner := found[role]):
            fit.fitter.remember(learner, target, stored[role].values)
    return fit
