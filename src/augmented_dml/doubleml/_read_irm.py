"""Reads a fitted DoubleMLIRM, DoubleMLAPOS or DoubleMLIIVM, without changing it."""

from dataclasses import replace
from typing import Any

import numpy as np

from augmented_dml._core.averages import Arms, Estimand
from augmented_dml._core.data import Array, Data
from augmented_dml._did.reading import as_label
from augmented_dml._estimands.analysis import AverageAnalysis
from augmented_dml._estimands.means import ArmModels, refittable
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.estimators import seeded
from augmented_dml._learning.foreign.learners import Learner, OutOfFold
from augmented_dml.doubleml import _host
from augmented_dml.doubleml._as_fitted import unchanged_data
from augmented_dml.errors import DeclinedError, InputError


def read_irm(fit: Any) -> AverageAnalysis:
    """Its own estimand and predictions, on the repetition closest to the reported estimate."""
    _host.check_fitted(fit)
    if callable(fit.score) or _host.is_weighted(fit):
        raise DeclinedError(
            "With a callable score or weights, DoubleMLIRM estimates an average of your own "
            "making, which the challenger cannot. Audit it with score='ATE' or 'ATTE' alone."
        )
    if fit.predictions is None:
        raise InputError("The fit's predictions were not stored. Run: fit.fit()")
    rep = int(np.argmin(np.abs(fit.all_coef[0] - fit.coef[0])))
    table = unchanged_data(fit)
    data = _host.read_data(table)
    stored = [fit.predictions[name][:, rep, 0] for name in ("ml_m", "ml_g0", "ml_g1")]
    m, h0, h1 = ([OutOfFold(values[:, None])] for values in stored)
    estimand: Estimand = "att" if fit.score == "ATTE" else "ate"
    of_y, of_t = (_host.learner_in_words(fit.learner[name]) for name in ("ml_g", "ml_m"))
    nearest = f"Of {fit.n_rep} splits, the one nearest the reported median is audited."
    return AverageAnalysis(
        origin="DoubleML",
        estimator=type(fit).__name__,
        outcome=str(table.y_col),
        treatment=str(table.d_cols[0]),
        models=CrossFittedArms.of(data, estimand, m, [h0, h1], fit.smpls[rep]),
        scope="population",
        arms=Arms.of_two(*stored),
        theta=float(fit.all_coef[0, rep]),
        influence=-fit.psi[:, rep, 0] / fit.psi_deriv[:, rep, 0].sum(),
        reported=(float(fit.coef[0]), float(fit.se[0])),
        learners=(of_y, of_t),
        repetitions=fit.all_coef[0].tolist(),
        notes=[nearest] if fit.n_rep > 1 else [],
        refittable=outcome_models(data, estimand, fit.learner["ml_g"], fit.smpls[rep]),
    )


def read_apos(fit: Any) -> list[AverageAnalysis]:
    """Each level's effect against the first that the fit lists."""
    _host.check_fitted(fit)
    levels, table = [*fit.treatment_levels], _host.data_object(fit)
    if len(levels) < 2 or _host.is_weighted(fit.modellist[0]):
        raise DeclinedError("The audit compares levels. Fit two or more, without weights.")
    data = _host.read_data(table)
    arms = np.array([data.t[:, 0] == level for level in levels])
    for model, inside in zip(fit.modellist, arms, strict=True):
        _check_stored(model, {"ml_m": inside, "ml_g_d_lvl1": data.y})
    # The rows of any other levels make one more arm.
    rest = ~arms.max(axis=0)
    labels = [*map(as_label, levels), *["other"] * bool(rest.any())]
    t = 1.0 * np.vstack([arms, rest])[1 : len(labels)].T
    data = replace(data, t=t, arm_names=tuple(f"{table.d_cols[0]}={label}" for label in labels))
    contrasts = [model.framework - fit.modellist[0].framework for model in fit.modellist[1:]]
    rep = _host.nearest_repetition(contrasts[0])[2]
    e, h = ([m.predictions[k][:, rep, 0] for m in fit.modellist] for k in ("ml_m", "ml_g_d_lvl1"))
    e.append((1 - np.sum(e, axis=0)).clip(min=np.min(e)))
    h.append(np.full(len(rest), data.y[rest].mean() if rest.any() else 0.0))
    stored = Arms(np.array(e[: len(labels)]), np.array(h[: len(labels)]))
    of_y, of_t = _host.cell_learners(fit)
    m = [] if _host.is_placeholder(of_t) else [Learner.of("ml_m", of_t)]
    given = [[OutOfFold(values[:, None])] for values in stored.h]
    models = CrossFittedArms.of(data, "ate", m, given, fit.smpls[rep])
    return [
        AverageAnalysis(
            origin="DoubleML",
            estimator=type(fit).__name__,
            outcome=str(table.y_col),
            treatment=f"{table.d_cols[0]} = {labels[arm]}",
            models=models,
            scope="population",
            arms=stored,
            theta=float(contrast.all_thetas[0, rep]),
            influence=-contrast.scaled_psi[:, 0, rep] / len(rest),
            reported=(float(contrast.thetas[0]), float(contrast.ses[0])),
            learners=(_host.learner_in_words(of_y), _host.learner_in_words(of_t)),
            repetitions=contrast.all_thetas[0].tolist(),
            notes=[f"The level {labels[0]} is the baseline."],
            refittable=outcome_models(data, "ate", of_y, fit.smpls[rep]),
            arm=arm,
            arm_labels=labels,
        )
        for arm, contrast in enumerate(contrasts, 1)
    ]


def read_iivm(fit: Any) -> AverageAnalysis:
    """The compliers' effect, on the repetition closest to the reported estimate."""
    _host.check_fitted(fit)
    if callable(fit.score):
        raise DeclinedError("A callable score cannot be audited. Fit it with score='LATE'.")
    table = _host.data_object(fit)
    read = _host.read_data(table)
    assert read.z is not None
    _check_stored(fit, {"ml_g0": read.y, "ml_g1": read.y, "ml_m": read.z[:, 0]})
    names = tuple(f"{table.z_cols[0]}={value}" for value in (0, 1))
    data = replace(read, t=read.z, z=None, arm_names=names)
    reported, own, rep = _host.nearest_repetition(fit.framework)

    def stage(y: Array, role: str) -> tuple[CrossFittedArms, Arms]:
        stored = [1.0 * fit.predictions[k][:, rep, 0] for k in ("ml_m", f"{role}0", f"{role}1")]
        m, *h = ([OutOfFold(values[:, None])] for values in stored)
        return CrossFittedArms.of(data.on(y), "ate", m, h, fit.smpls[rep]), Arms.of_two(*stored)

    models, arms = stage(data.y, "ml_g")
    of_y, of_z = (_host.learner_in_words(fit.learner[name]) for name in ("ml_g", "ml_m"))
    return AverageAnalysis(
        origin="DoubleML",
        estimator=type(fit).__name__,
        outcome=str(table.y_col),
        treatment=str(table.d_cols[0]),
        models=models,
        scope="population",
        arms=arms,
        theta=float(own.theta[0]),
        influence=own.influence[:, 0],
        reported=reported,
        learners=(of_y, of_z),
        repetitions=fit.all_coef[0].tolist(),
        refittable=outcome_models(data, "ate", fit.learner["ml_g"], fit.smpls[rep]),
        take_up=stage(read.t[:, 0], "ml_r"),
        instruments=table.z_cols,
    )


def outcome_models(data: Data, estimand: Estimand, learner: Any, folds: Any) -> ArmModels | None:
    """The host's learner of the outcome in each arm, if it can be fitted to another target."""
    if _host.is_placeholder(learner):
        return None
    shares = np.broadcast_to(data.mean(data.arms.T), data.arms.T.shape)
    own = [[Learner.of("ml_g", seeded(learner, 0))]] * len(data.arms)
    return refittable(CrossFittedArms.of(replace(data, chances=shares), estimand, [], own, folds))


def _check_stored(model: Any, targets: dict[str, Any]) -> None:
    """Refuse a fit without its predictions, or whose learners had other targets than these."""
    if model.predictions is None:
        raise InputError("The fit's predictions were not stored. Run: fit.fit()")
    for role, now in targets.items():
        then = model.nuisance_targets[role][:, 0, 0]
        if len(now) != len(then) or (np.abs(then - now) > 0).any():
            raise InputError("The data have changed since the fit. Run: fit.fit()")
