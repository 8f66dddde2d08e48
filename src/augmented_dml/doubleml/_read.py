"""Reads a fitted DoubleMLPLR, stock or ours, without changing it."""

import copy
from typing import Any

import numpy as np

from augmented_dml._core.options import Method
from augmented_dml._core.problem import Problem
from augmented_dml._nuisance.analysis import Analysis, numeric_controls
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.estimators import unset_seeds
from augmented_dml._nuisance.fitted import Fitted, Learner
from augmented_dml._nuisance.sources import Sources
from augmented_dml._nuisance.twins import regressor_twin
from augmented_dml.doubleml import _host, _sources
from augmented_dml.doubleml._plr import AugmentedPLR
from augmented_dml.errors import InputError

_REFIT = """# fit: the model that you audited
{imports}from augmented_dml.doubleml import AugmentedPLR

refit = AugmentedPLR(
    fit._dml_data, {learners},
    n_rep=fit.n_rep, pool="auto", random_state=0{weights},
).fit()
print(refit.summary)"""


def read_plr(fit: Any, *, seed: int, n_jobs: int | None) -> list[Analysis]:
    """One analysis for each treatment, on the repetition closest to the reported estimate."""
    if fit.framework is None or np.isnan(fit.coef).any():
        raise InputError("The model has no estimate for its current folds. Run: fit.fit()")
    if callable(fit.score):
        raise InputError(
            "A callable score cannot be audited, because its residuals are unknown. "
            "Fit the same learners with score='partialling out' or score='IV-type'."
        )
    return [_read_treatment(fit, j, seed, n_jobs) for j in range(len(fit.coef))]


def _read_treatment(fit: Any, j: int, seed: int, n_jobs: int | None) -> Analysis:
    data = copy.copy(getattr(fit, "_fitted_data", fit._dml_data))
    name = data.d_cols[j]
    data.set_x_d(name)
    x, y, t = _host.arrays(data)
    rep = int(np.argmin(np.abs(fit.all_coef[j] - fit.coef[j])))
    ours = isinstance(fit, AugmentedPLR)
    weights, clusters = fit.weights if ours else None, _host.clusters_of(data)
    problem = Problem(y, t, weights=weights, clusters=clusters)
    fitter = CrossFitter(x, fit.smpls[rep], weights=weights, clusters=clusters, n_jobs=n_jobs)

    sources = fit._runs[j, rep].sources if ours else None
    if sources is None:
        if ours and fit._seed is not None:
            seed = fit._seed
        sources, learners = _hosts_sources(fit, j, rep, seed, problem, fitter)
    else:
        parts = (sources.m, sources.l, sources.g if sources.method.fits_g else None)
        learners = [part if isinstance(part, Learner) else None for part in parts]
        if not sources.method.fits_g and learners[1] is not None:
            learners[2] = regressor_twin(learners[1])

    notes = []
    if fit.n_rep > 1:
        notes.append(f"Of {fit.n_rep} splits, the one nearest the reported median is audited.")
    if clusters is not None and not (ours and not fit._delegates):
        notes.append("DoubleML weights clustered folds, which moves its estimate slightly.")
    is_seeded = ours and fit._seed is not None
    return Analysis(
        "DoubleML",
        type(fit).__name__,
        str(data.y_col),
        str(name),
        0,
        numeric_controls(data._X.columns, x),
        problem,
        fitter,
        sources,
        learners[0],
        learners[1],
        learners[2],
        (float(fit.coef[j]), float(fit.se[j])),
        _refit_code(sources.method, learners, weighted=weights is not None),
        repetitions=fit.all_coef[j].tolist(),
        unseeded=[
            Learner.of(role, fit.learner[role])
            for role, learner in zip(("ml_m", "ml_l", "ml_g"), learners, strict=True)
            if learner and not is_seeded and unset_seeds(fit.learner.get(role))
        ],
        notes=notes,
    )


def _hosts_sources(
    fit: Any, j: int, rep: int, seed: int, problem: Problem, fitter: CrossFitter
) -> tuple[Sources, list[Learner | None]]:
    """The sources of a fit under one of the host's scores, and the learners that made them."""
    learners: dict[str, Learner | None] = {}
    stored: dict[str, Fitted] = {}
    for role, target in (("ml_m", problem.t), ("ml_l", problem.y), ("ml_g", None)):
        learner = _sources.learner(fit, role, fit._dml_data.d_cols[j], rep, seed)
        # The host records no loss for predictions that it did not make itself.
        if role in fit.nuisance_loss and np.isnan(fit.nuisance_loss[role][rep, j]):
            learner = None
        learners[role] = learner
        values = (fit.predictions or {}).get(role)
        if values is not None and np.isfinite(values[:, rep, j]).all():
            stored[role] = Fitted(values[:, rep, [j]])
            if learner is not None and target is not None:
                if not np.array_equal(fit.nuisance_targets[role][:, rep, j], target.ravel()):
                    raise InputError("The data have changed since the fit. Run: fit.fit()")
                fitter.remember(learner, target, stored[role].values)
    if "ml_g" not in fit.learner and learners["ml_l"] is None:
        learners["ml_g"] = None

    method = Method.IV_ONE_STEP if fit.score == "IV-type" else Method.PARTIALLING_OUT
    m, l, g = (stored.get(role, learners[role]) for role in ("ml_m", "ml_l", "ml_g"))
    if m is None or (g if method.fits_g else l) is None:
        raise InputError(
            "The fit's external predictions were not stored. "
            "Run: fit.fit(external_predictions=..., store_predictions=True)"
        )
    return Sources(method, m, l, g if method.fits_g else None), list(learners.values())


def _refit_code(method: Method, learners: list[Learner | None], *, weighted: bool) -> str:
    """The refit on the fit's own learners, or on linear ones in the place of predictions."""
    m, l, g = learners
    imports, arguments = "", 'fit.learner["ml_l"], fit.learner["ml_m"]'
    if m is None or l is None:
        imports = "from sklearn.linear_model import LinearRegression\n"
        arguments = "LinearRegression(), LinearRegression()"
    elif g is not None and method.fits_g:
        arguments += ', fit.learner["ml_g"]'
    weights = ", weights=fit.weights" if weighted else ""
    return _REFIT.format(imports=imports, learners=arguments, weights=weights)
