"""A fitted DoubleML model as a column of a table."""

from itertools import compress
from typing import Any

import numpy as np

from augmented_dml._core.averages import COMPLIERS, LOCAL, NAMES
from augmented_dml._core.data import cluster_codes
from augmented_dml._core.instruments import WEAK
from augmented_dml._core.variance import covariance
from augmented_dml._did.reading import as_label
from augmented_dml.doubleml import _host
from augmented_dml.doubleml._as_fitted import data_as_fitted
from augmented_dml.doubleml._base import Augmented
from augmented_dml.doubleml._pliv import AugmentedPLIV
from augmented_dml.report.column import Column, Term, details, models_note


def column(fit: Any) -> Column:
    """The numbers of its ``summary``."""
    _host.check_fitted(fit)
    run = fit._runs[0, 0] if isinstance(fit, Augmented) else None
    data = run.data_object if run else data_as_fitted(fit)
    kinds = {name: _host.learner_in_words(learner) for name, learner in fit.learner.items()}
    learners = kinds.get("ml_g", kinds.get("ml_l", "")), kinds.get("ml_m", "")
    if run and run.specification and run.members:
        learners = run.specification.roles.described
    clusters = cluster_codes(data.cluster_vars).max(axis=0) + 1 if data.is_cluster_data else []
    lower = details(
        type(fit).__name__,
        "callable" if callable(fit.score) else fit.score,
        estimand=_estimand(fit),
        fixed_effects=run.absorbed if run else (),
        rows=int(fit.n_obs),
        clusters=[*map(int, clusters)],
        weighted=_host.is_weighted(fit),
        splits=fit.n_rep,
    )
    bounds = fit.confint()
    numbers = np.column_stack([fit.coef, fit.se, fit.pval, bounds]).tolist()
    terms = [
        Term(str(name), *row)
        for name, row in zip(data.d_cols if run else bounds.index, numbers, strict=True)
    ]
    notes = [models_note(*learners, "instrument" if data.z_cols else "treatment")]
    notes += fit._meaning()[1:] if isinstance(fit, AugmentedPLIV) else []
    lower["Instruments"] = ", ".join(data.z_cols or ())
    notes += fit.notes if run else []
    return Column(str(data.y_col), terms, lower, notes, _weak(fit, data) if data.z_cols else ())


def _weak(fit: Any, data: Any) -> list[str]:
    """The treatments whose instruments are weak."""
    if isinstance(fit, AugmentedPLIV) and (found := fit._diagnoses()):
        return [str(name) for name, own in found.items() if own.is_weak.any()]
    # The score's derivative is the first stage's covariance, so its squared t is a robust F.
    slope = fit.psi_deriv.mean(axis=1)
    clusters = cluster_codes(data.cluster_vars) if data.is_cluster_data else None
    variance = covariance(slope - slope.mean(axis=0), clusters).diagonal()
    is_weak = slope.sum(axis=0) ** 2 < WEAK * data.n_instr * variance
    return [*map(str, compress(data.d_cols, is_weak))]


def _estimand(fit: Any) -> str:
    """Nothing is said of the host's models that this package does not know."""
    kinds = {kind.__name__ for kind in type(fit).__mro__}
    if callable(fit.score) or ("DoubleMLIRM" in kinds and _host.is_weighted(fit)):
        return ""
    if "DoubleMLIRM" in kinds:
        return NAMES["att" if fit.score == "ATTE" else "ate"]
    if "DoubleMLIIVM" in kinds:
        return COMPLIERS
    if "DoubleMLPLIV" in kinds:
        return LOCAL
    return NAMES["weighted"] if kinds & {"DoubleMLPLR", "DoubleMLPLPR"} else ""


def levels_column(fit: Any) -> Column:
    """The means of a ``DoubleMLAPOS``."""
    _host.check_fitted(fit)
    table = _host.data_object(fit)
    names = [f"{table.d_cols[0]} = {as_label(level)}" for level in fit.treatment_levels]
    terms = [term._replace(p_value=np.nan) for term in _host.terms(names, fit.framework)]
    clusters = cluster_codes(table.cluster_vars).max(axis=0) + 1 if table.is_cluster_data else []
    lower = details(
        type(fit).__name__,
        fit.score,
        estimand="means",
        rows=int(table.n_obs),
        clusters=[*map(int, clusters)],
        weighted=_host.is_weighted(fit.modellist[0]),
        splits=fit.n_rep,
    )
    notes = [models_note(*map(_host.learner_in_words, _host.cell_learners(fit)))]
    return Column(str(table.y_col), terms, lower, notes, null=None, quantity="mean of")
