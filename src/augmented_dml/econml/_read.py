"""Reads a fitted LinearDML or OrthoIV, stock or ours, without changing it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from econml.inference import BootstrapInference
from sklearn.base import clone

from augmented_dml._core.absorption import absorb
from augmented_dml._core.controls import Layout
from augmented_dml._core.data import Array, Data, Indices, cluster_codes, normalise_weights
from augmented_dml._core.linalg import independent_columns
from augmented_dml._core.scores import PARTIALLING_OUT
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.coefficient import Fit, fit_model
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.estimators import seeded, unset_seeds
from augmented_dml._learning.foreign.folds import unpack_folds
from augmented_dml._learning.foreign.learners import Learner, Learners, OutOfFold
from augmented_dml._tables.beside import read_factors, read_labels
from augmented_dml.econml import _host
from augmented_dml.econml._base import Augmented
from augmented_dml.econml._inputs import Controls, fingerprint
from augmented_dml.econml._recover import OTHER_DATA, Arguments, recover, recover_instrumental
from augmented_dml.errors import InputError

_KEYS = ("Y", "T", "X", "W", "Z", "groups", "sample_weight", "fixed_effects")


@dataclass(frozen=True)
class _Read:
    """``data`` with a column for each outcome, and the maps to the host's coefficients."""

    arguments: Arguments
    data: Data
    absorbed: Data
    expand: Array
    t_kept: Indices


def read_linear_dml(
    fit: Any, given: dict[str, Any], *, seed: int, n_jobs: int | None
) -> list[Analysis]:
    """One analysis for each outcome and treatment. A varying effect is read as its average."""
    _host.check_fitted(fit)
    if unknown := given.keys() - _KEYS:
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
    ours = isinstance(fit, Augmented) and not fit._delegates
    read = _read(fit, given)
    hosts = _hosts_fits if read.data.z is None else _hosts_instrumental_fits
    fits, own, notes = _our_fits(fit, read, n_jobs) if ours else hosts(fit, read, seed, n_jobs)
    is_seeded = read.data.z is not None or (ours and fit.random_state is not None)
    coef = np.atleast_2d(fit.model_final_.coef_)
    cov = np.reshape(fit.model_final_._param_var, (len(coef), coef.shape[1], -1))
    if read.data.basis is not None:
        notes.append("The effect varies with X; its average over these rows is audited.")
    if isinstance(_host.inference(fit), BootstrapInference):
        notes.append("The standard error shown is the analytic one, not the bootstrap's.")
    treatments = np.array(fit.cate_treatment_names() or range(read.t_kept.max() + 1))[read.t_kept]
    return [
        Analysis(
            origin="EconML",
            estimator=type(fit).__name__,
            outcome=str(outcome),
            treatment=str(treatment),
            position=j,
            fit=fits[i],
            learners=own,
            reported=(float(a @ coef[i]), float(np.sqrt(a @ cov[i] @ a))),
            intended=replace(read.absorbed, y=fits[i].data.y),
            ignores_clusters=not (ours and fit._record.clusters),
            unseeded=[] if is_seeded else _unseeded(fit, ours=ours),
            notes=notes,
            panel=read_labels(given.get("fixed_effects"), len(read.data.y)),
            instruments=[]
            if read.data.z is None
            else [f"Z{c}" for c in range(read.data.z.shape[1])],
        )
        for i, outcome in enumerate(fit.cate_output_names())
        for j, treatment in enumerate(treatments)
        for a in [np.linalg.pinv(read.expand).T @ read.data.average_effect(j)]
    ]


def _read(fit: Any, given: dict[str, Any]) -> _Read:
    cached, record = _host.cached_values(fit), getattr(fit, "_record", None)
    if "Y" not in given and cached is not None:
        kept = {"fixed_effects": fit._rows.factors or None} if record else {}
        given = {key: getattr(cached, key, None) for key in _KEYS} | kept | given
    if cached is not None and cached.freq_weight is not None:
        raise InputError("A fit on aggregated rows cannot be audited. Audit a fit on the raw rows.")
    is_iv = _host.has_instruments(fit)
    if given.get("Y") is None or given.get("T") is None or is_iv != (given.get("Z") is not None):
        call = f"audit(fit, Y=Y, T=T, {'Z=Z, ' * is_iv}X=X, W=W)"
        raise InputError(f"{'OrthoIV' if is_iv else 'LinearDML'} keeps no data. Run: {call}")
    if is_iv and fit.projection:
        raise InputError(
            "An instrument that was learnt cannot be audited. Fit with projection=False."
        )
    raw = Arguments.of(given)
    n = len(raw.Y)
    shapes = [None if block is None else block.shape[1:] for block in (raw.X, raw.W)]
    if shapes != _host.control_shapes(fit) or any(v is not None and v.shape[0] != n for v in raw):
        raise InputError(OTHER_DATA)
    if shapes == [None, None]:
        raise InputError("The fit has no controls, so it has no models to audit. Fit it with W.")
    controls = record.controls if record else Controls.of(given.get("X"), given.get("W"))
    names = [f"{k}{j}" for k, shape in zip("XW", shapes, strict=True) for j in range(*shape or [0])]
    y, t = _host.encode(fit, raw.Y, raw.T)
    final = fit.ortho_learner_model_final_ if is_iv else fit.rlearner_model_final_
    features = _host.features(final, raw.X, n, fitting=False)
    columns, expand = independent_columns(features, warn=False)
    t_kept, t_expand = _host.treatment_columns(fit, t.reshape(n, -1), warn=False)
    data = Data(
        y.reshape(n, -1),
        t.reshape(n, -1)[:, t_kept],
        controls.matrix(raw.X, raw.W, n),
        None if raw.X is None else features[:, columns],
        None if raw.sample_weight is None else normalise_weights(raw.sample_weight, n),
        None if raw.groups is None else cluster_codes(raw.groups),
        layout=controls.layout or Layout(tuple(names), from_host=True),
        z=_host.encode_instruments(fit, raw.Z).reshape(n, -1) if is_iv else None,
    )
    absorbed = absorb(data, read_factors(given.get("fixed_effects"), n), raw.groups)
    data = replace(data, clusters=absorbed.clusters)
    return _Read(raw, data, absorbed, np.kron(t_expand, expand), t_kept)


def _our_fits(fit: Any, read: _Read, n_jobs: int | None) -> tuple[list[Fit], Learners, list[str]]:
    record, data = fit._record, read.absorbed if fit._record.fixed_effects else read.data
    lacks_groups = record.clusters and data.cluster_counts != record.clusters
    lacks_effects = len(data.fixed_effects) != len(record.fixed_effects)
    if fingerprint(read.data) != record.fingerprint or lacks_groups or lacks_effects:
        raise InputError(OTHER_DATA)
    plan = fit._specification(unpack_folds(record.packed_splits[0]))
    shared = fit_model(data, plan, n_jobs=n_jobs)
    if not isinstance(shared.fitter.rows, slice):
        raise InputError("The fit's folds leave rows untested. Audit a fit with cv=5.")
    notes = ["The first of the fit's splits is audited."] if len(record.packed_splits) > 1 else []
    return [shared.refit(y) for y in data.y.T], plan.own, notes


def _hosts_fits(
    fit: Any, read: _Read, seed: int, n_jobs: int | None
) -> tuple[list[Fit], Learners, list[str]]:
    # Unfitted copies of the models that the host selected.
    m = Learner.of("model_t", seeded(fit.models_t[0][0], seed))
    l = Learner.of("model_y", seeded(fit.models_y[0][0], seed))
    found = recover(fit, read.arguments, read.data, read.t_kept, read.expand, seed)
    plan = Specification(PARTIALLING_OUT, Learners.of(m, l), found.folds)
    shared = fit_model(read.data, plan, n_jobs=n_jobs)
    fits = [shared.refit(y) for y in read.data.y.T]
    if found.l_hat is not None and found.m_hat is not None:
        given = (Learners.of(OutOfFold(found.m_hat), OutOfFold(v[:, None])) for v in found.l_hat.T)
        fits = [each.refit(learners=own) for each, own in zip(fits, given, strict=True)]
        # With categories, the host's learners saw other columns than ours would give them.
        if found.is_verified and not (read.data.layout and read.data.layout.levels):
            shared.fitter.remember(m, read.data.t, found.m_hat)
            for y, l_hat in zip(read.data.y.T, found.l_hat.T, strict=True):
                shared.fitter.remember(l, y, l_hat)
    return fits, plan.own, found.notes


def _hosts_instrumental_fits(
    fit: Any, read: _Read, seed: int, n_jobs: int | None
) -> tuple[list[Fit], Learners, list[str]]:
    names, data = ("z_xw", "y_xw", "t_xw"), read.data
    m, l, r = (
        Learner.of(f"model_{k}", seeded(getattr(fit, f"models_{k}")[0][0], seed)) for k in names
    )
    folds, left, notes = recover_instrumental(fit, read.arguments, data, read.expand, seed)
    plan = Specification(PARTIALLING_OUT, Learners([m], [l], r=[r]), folds)
    shared = fit_model(data, plan, n_jobs=n_jobs)
    fits = [shared.refit(y) for y in data.y.T]
    if left is not None:
        of_z, of_t = (
            [OutOfFold(data.source - left[2])],
            [OutOfFold(data.t - left[1][:, read.t_kept])],
        )
        given = (Learners(of_z, [OutOfFold(v[:, None])], r=of_t) for v in (data.y - left[0]).T)
        fits = [each.refit(learners=own) for each, own in zip(fits, given, strict=True)]
    return fits, plan.own, notes


def _unseeded(fit: Any, *, ours: bool) -> list[Learner]:
    models = {"model_t": fit.model_t, "model_y": fit.model_y}
    if not ours:
        models = {"model_t": fit.models_t[0][0], "model_y": fit.models_y[0][0]}
    return [Learner.of(role, clone(model)) for role, model in models.items() if unset_seeds(model)]
