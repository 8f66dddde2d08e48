"""A case's inputs, in the forms that the drivers and the reference take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from augmented_dml import reference
from augmented_dml._core.data import Array, cluster_codes
from augmented_dml._nuisance.folds import Folds, draw_folds
from augmented_dml.conformance._cases import LEARNERS, Case
from augmented_dml.datasets import Sample

N_FOLDS = 3
# A varying effect is linear in this many leading controls.
MODIFIERS = 2


@dataclass(frozen=True)
class Numbers:
    """Estimates and standard errors, in the reference's order."""

    theta: Array
    se: Array


def splits(case: Case, sample: Sample) -> list[Folds]:
    """The folds of each repetition."""
    clusters = None if sample.groups is None else cluster_codes(sample.groups)
    return [draw_folds(len(sample.y), N_FOLDS, rep, clusters) for rep in range(case.repetitions)]


def basis(case: Case, sample: Sample) -> Array | None:
    """φ(X), if the effect varies."""
    if case.effect == "constant":
        return None
    return np.column_stack([np.ones(len(sample.y)), sample.x[:, :MODIFIERS]])


def run_reference(case: Case, sample: Sample, t: Array, x: Array, folds: list[Folds]) -> Numbers:
    """The reference's answer for the given treatments and controls."""
    of_m, of_g = [case.m], [case.g]
    if case.pool:
        of_m = list(dict.fromkeys([case.g, case.m, *case.pool]))
        of_g = [name for name in of_m if not is_classifier(LEARNERS[name])]
    result = reference.dml(
        sample.y,
        t,
        x,
        [_fit_function(name) for name in of_m],
        [_fit_function(name) for name in of_g],
        folds,
        score=case.score,
        outcome_mode=case.mode,
        basis=basis(case, sample),
        weights=sample.weights,
        clusters=sample.groups,
    )
    return Numbers(np.atleast_1d(result.theta), np.atleast_1d(result.se))


def _fit_function(name: str) -> reference.Fit:
    def fit(x: Array, target: Array, weights: Array | None = None) -> Any:
        model = clone(LEARNERS[name])
        prefix = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
        model.fit(x, target, **({} if weights is None else {f"{prefix}sample_weight": weights}))
        if hasattr(model, "predict_proba"):
            return lambda new: model.predict_proba(new)[:, 1]
        return model.predict

    return fit
