"""Reads a fitted LinearDML, stock or ours, without changing it."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from econml.inference import BootstrapInference
from econml.utilities import get_input_columns
from sklearn.base import clone
from sklearn.utils import check_random_state

from augmented_dml._core.controls import Layout
from augmented_dml._core.data import (
    Array,
    Data,
    Indices,
    Predictions,
    cluster_codes,
    normalise_weights,
)
from augmented_dml._core.linalg import independent_columns
from augmented_dml._core.scores import PARTIALLING_OUT
from augmented_dml._core.solver import solve
from augmented_dml._engine.analysis import Analysis
from augmented_dml._engine.fit import Specification, fit_model
from augmented_dml._nuisance.estimators import predict_columns, seeded, unset_seeds
from augmented_dml._nuisance.folds import Folds, draw_folds, unpack_folds
from augmented_dml._nuisance.learners import Learner, Learners, OutOfFold
from augmented_dml.econml import _host, _options
from augmented_dml.econml._first_stage import Nuisances
from augmented_dml.econml._linear_dml import AugmentedLinearDML
from augmented_dml.errors import InputError

_OTHER_DATA = (
    "These data do not reproduce the fit. Give exactly what fit got, in the same order: "
    "audit(fit, Y=Y, T=T, X=X, W=W, groups=groups, sample_weight=sample_weight)"
)


@dataclass(frozen=True)
class _Data:
    """The arguments of ``fit`` as arrays, and what the first stage made of them."""

    raw: dict[str, Any]
    outcomes: Array
    template: Data
    expand: Array
    t: Array
    t_kept: Indices


def read_linear_dml(
    fit: Any, given: dict[str, Any], *, seed: int, n_jobs: int | None
) -> list[Analysis]:
    """One analysis for each outcome and treatment. A varying effect is read as its average."""
    _host.check_fitted(fit)
    data = _read_data(fit, given)
    ours = isinstance(fit, AugmentedLinearDML) and not fit._delegates
    folds, stored, notes = _recover_folds(fit, data, seed, ours=ours)
    if ours:
        plan = fit._specification(folds)
    else:
        # Unfitted copies of the models that the host selected.
        m = Learner.of("model_t", seeded(fit.models_t[0][0], seed))
        l = Learner.of("model_y", seeded(fit.models_y[0][0], seed))
        plan = Specification(PARTIALLING_OUT, Learners.of(m, l), folds)
    shared = fit_model(data.template, plan, n_jobs=n_jobs)
    coef = np.atleast_2d(fit.model_final_.coef_)
    cov = np.reshape(fit.model_final_._param_var, (len(coef), coef.shape[1], -1))
    if data.template.basis is not None:
        notes.append("The effect varies with X; its average over these rows is audited.")

    if isinstance(_host.inference(fit), BootstrapInference):
        notes.append("The standard error shown is the analytic one, not the bootstrap's.")
    treatments = np.array(fit.cate_treatment_names() or range(data.t.shape[1]))[data.t_kept]

    analyses = []
    for i, outcome in enumerate(fit.cate_output_names()):
        again = shared.refit(data.outcomes[:, i])
        if stored is not None:
            l_hat, m_hat = OutOfFold(stored[0][:, [i]]), OutOfFold(stored[1])
            again = again.refit(learners=Learners.of(m_hat, l_hat))
            again.fitter.remember(m, again.data.t, m_hat.values)
            again.fitter.remember(l, again.data.y, l_hat.values)
        for j, treatment in enumerate(treatments):
            contrast = np.linalg.pinv(data.expand).T @ again.data.average_effect(j)
            reported = float(contrast @ coef[i]), float(np.sqrt(contrast @ cov[i] @ contrast))
            analyses.append(
                Analysis(
                    "EconML",
                    type(fit).__name__,
                    str(outcome),
                    str(treatment),
                    j,
                    again,
                    plan.own,
                    reported,
                    ignores_clusters=not (ours and fit._sample.clusters),
                    unseeded=[] if ours and fit.random_state is not None else _unseeded(fit),
                    notes=notes,
                )
            )
    return analyses


def _read_data(fit: Any, given: dict[str, Any]) -> _Data:
    keys = ("Y", "T", "X", "W", "groups", "sample_weight")
    cached = _host.cached_values(fit)
    if "Y" not in given and cached is not None:
        given = {key: getattr(cached, key) for key in keys} | given
    if cached is not None and cached.freq_weight is not None:
        raise InputError("A fit on aggregated rows cannot be audited. Audit a fit on the raw rows.")
    raw: dict[str, Any] = {k: None if given.get(k) is None else np.asarray(given[k]) for k in keys}
    if raw["Y"] is None or raw["T"] is None:
        raise InputError("LinearDML keeps no data. Run: audit(fit, Y=Y, T=T, X=X, W=W)")
    n = len(raw["Y"])
    shapes = [None if raw[key] is None else raw[key].shape[1:] for key in ("X", "W")]
    if shapes != [fit._d_x, fit._d_w] or any(v is not None and len(v) != n for v in raw.values()):
        raise InputError(_OTHER_DATA)
    if shapes == [None, None]:
        raise InputError("The fit has no controls, so it has no models to audit. Fit it with W.")
    try:
        x = np.asarray(_host.controls(raw["X"], raw["W"], n), dtype=float)
    except ValueError as error:
        raise InputError(
            "The controls hold text. Run: audit_frame(data, outcome=..., treatment=...)"
        ) from error
    y, t = _host.encode(fit, raw["Y"], raw["T"])
    features = _host.features(fit.rlearner_model_final_, raw["X"], n, fitting=False)
    kept, expand = independent_columns(features, warn=False)
    t = t.reshape(n, -1)
    t_kept, t_expand = _host.treatment_columns(fit, t, warn=False)
    names = [
        name
        for key in ("X", "W")
        if raw[key] is not None
        for name in get_input_columns(given[key], prefix=key)
    ]
    template = Data(
        y,
        t[:, t_kept],
        x,
        None if raw["X"] is None else features[:, kept],
        None if raw["sample_weight"] is None else normalise_weights(raw["sample_weight"], n),
        None if raw["groups"] is None else cluster_codes(raw["groups"]),
        layout=Layout(tuple(names), from_host=True),
    )
    return _Data(raw, y.reshape(n, -1), template, np.kron(t_expand, expand), t, t_kept)


def _recover_folds(
    fit: Any, data: _Data, seed: int, *, ours: bool
) -> tuple[Folds, tuple[Array, Array] | None, list[str]]:
    """The folds to audit on, a stock fit's (ℓ̂, m̂) if they can be had, and notes."""
    clusters = data.template.clusters
    verified = False
    # The audit may be given groups that the fit was not.
    for groups in [data.raw["groups"]] + [None] * (clusters is not None):
        splits = [*map(unpack_folds, fit._packed_splits)] if ours else _replay(fit, data, groups)
        arrays = _stored_nuisances(fit, data, splits, ours=ours)
        if arrays is not None and _reproduces(fit, data, arrays):
            verified = True
            train, test = splits[0][0]
            if clusters is None or not np.isin(clusters[test], clusters[train]).any():
                notes = ["The first of the fit's splits is audited."] * (ours and len(splits) > 1)
                return splits[0], None if ours else (arrays.offsets, arrays.m_hat), notes
    if not verified:
        _check_plausible(fit, data, ours=ours)
    folds = draw_folds(len(data.template.x), max(len(fit.models_y[0]), 2), seed, clusters)
    if not ours and not verified and _host.cached_values(fit) is not None:
        y_left, t_left = (r.reshape(len(r), -1) for r in _host.cached_values(fit).nuisances)
        if y_left.shape == data.outcomes.shape:
            stored = data.outcomes - y_left, (data.t - t_left)[:, data.t_kept]
            return folds, stored, ["The fit's folds are unknown, so the challenger has its own."]
    reason = "split the clusters" if verified else "are unknown, since it has no seed"
    return folds, None, [f"The fit's folds {reason}. Its learners were refitted on new folds."]


def _replay(fit: Any, data: _Data, groups: Any) -> list[Folds]:
    """The folds that a stock fit's seed gives. Without a seed they are almost surely wrong."""
    stand_in = copy.copy(fit)
    stand_in.cv = copy.deepcopy(fit.cv)
    rng = check_random_state(copy.deepcopy(fit.random_state or 0))
    Y, T, X, W = (data.raw[key] for key in ("Y", "T", "X", "W"))
    if getattr(fit.cv, "shuffle", False) and fit.cv.random_state is None:
        return []
    try:
        return [_options.draw_folds(stand_in, rng, Y, T, X, W, groups) for _ in fit.models_y]
    except (TypeError, ValueError, IndexError):
        # The splitter rejects these groups, or their absence.
        return []


def _stored_nuisances(
    fit: Any, data: _Data, splits: list[Folds], *, ours: bool
) -> Nuisances | None:
    """What the fit's own models predict on the replayed test folds."""
    passes = []
    for folds, stages, of_y, of_t in zip(
        splits, fit.models_nuisance_, fit.models_y, fit.models_t, strict=False
    ):
        order = np.concatenate([test for _, test in folds])
        if len(folds) != len(stages) or order.max() >= len(data.outcomes):
            return None
        if len(order) < len(data.template.x):
            raise InputError("The fit's folds leave rows untested. Audit a fit with cv=5.")
        parts = []
        for (_, test), stage, model_y, model_t in zip(folds, stages, of_y, of_t, strict=True):
            y, t, x = data.outcomes[test], data.t[test], data.template.x[test]
            if ours:
                parts.append(stage.predict(y, t, W=x))
            else:
                t, m_hat = t[:, data.t_kept], predict_columns([model_t], x)[:, data.t_kept]
                l_hat = predict_columns([model_y], x)
                parts.append(Nuisances.of(y, t, [Predictions.of(m_hat, each) for each in l_hat.T]))
        passes.append([np.concatenate(a)[np.argsort(order)] for a in zip(*parts, strict=True)])
    if not passes:
        return None
    average: Any = np.median if fit.mc_agg == "median" else np.mean
    return Nuisances(*(average(arrays, axis=0) for arrays in zip(*passes, strict=True)))


def _reproduces(fit: Any, data: _Data, arrays: Nuisances) -> bool:
    method = getattr(fit, "_method", PARTIALLING_OUT)
    for i, reported in enumerate(np.atleast_2d(fit.model_final_.coef_)):
        one = replace(data.template, y=data.outcomes[:, i], clusters=None)
        solution = solve(method, one, arrays.unpack(i, one.basis)[1])
        gap = np.linalg.pinv(data.expand) @ reported - solution.theta
        if (np.abs(gap) > 1e-6 * solution.se).any():
            return False
    return True


def _check_plausible(fit: Any, data: _Data, *, ours: bool) -> None:
    """Refuse data that the fit cannot have seen, where its folds could not be replayed."""
    if ours or (isinstance(fit.random_state, int) and isinstance(fit.cv, int)):
        raise InputError(_OTHER_DATA)
    # The models were trained on most of these rows, so they must score about as well as they did.
    stage = fit.models_nuisance_[0][0]
    y, t = _host.encode(fit, data.raw["Y"], data.raw["T"])
    scores = stage.score(y, t, W=data.template.x, sample_weight=data.template.weights)
    for score, recorded in zip(scores, fit.nuisance_scores_, strict=True):
        if score is not None and 1 - score > 1.5 * (1 - min(recorded[0])) + 0.01:
            raise InputError(_OTHER_DATA)


def _unseeded(fit: Any) -> list[Learner]:
    if isinstance(fit, AugmentedLinearDML) and not fit._delegates:
        models = {"model_t": fit.model_t, "model_y": fit.model_y}
    else:
        models = {"model_t": fit.models_t[0][0], "model_y": fit.models_y[0][0]}
    return [Learner.of(role, clone(model)) for role, model in models.items() if unset_seeds(model)]
