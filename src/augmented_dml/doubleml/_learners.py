"""From DoubleML's learners, parameters and external predictions to a specification."""

from typing import Any

import numpy as np
from sklearn.base import clone

from augmented_dml._core.data import Array
from augmented_dml._core.scores import Score
from augmented_dml._engine.fit import Specification
from augmented_dml._nuisance.estimators import Estimator, same_learner, seeded
from augmented_dml._nuisance.folds import Folds
from augmented_dml._nuisance.learners import Learner, Learners, OutOfFold
from augmented_dml._nuisance.twins import as_regressor
from augmented_dml.doubleml._host import is_placeholder
from augmented_dml.errors import InputError

ROLES = ("ml_m", "ml_l", "ml_g")


def learner(model: Any, name: str, treatment: str, rep: int, seed: int | None) -> Learner | None:
    """One of a model's learners with its stored parameters, or None if it cannot be fitted.

    An ``ml_g`` that was not given follows ``ml_l``, tuned parameters included.
    """
    follows_l = name == "ml_g" and (name not in model.learner or getattr(model, "_g_is_l", False))
    if is_placeholder(model.learner["ml_l" if follows_l else name]):
        return None

    def per_fold(key: str) -> list[dict[str, Any]]:
        stored = model.params[key][treatment][rep] if key in model.params else None
        return [{}] * model.n_folds if stored is None else stored

    estimators = []
    for of_l, own in zip(per_fold("ml_l"), per_fold(name), strict=True):
        if follows_l:
            estimator = as_regressor(_configured(model.learner["ml_l"], of_l))
        else:
            estimator = model.learner[name]
        estimator = _configured(estimator, own)
        estimators.append(estimator if seed is None else seeded(estimator, seed))
    if all(same_learner(estimator, estimators[0]) for estimator in estimators):
        return Learner.of(name, estimators[0])
    return Learner(name, tuple(estimators))


def _configured(estimator: Estimator, params: dict[str, Any]) -> Estimator:
    return clone(estimator).set_params(**clone(params, safe=False)) if params else estimator


def specify(
    score: Score,
    learners: dict[str, Learner | None],
    external: dict[str, Array | None],
    pool: list[Learner],
    folds: Folds,
) -> Specification:
    """Prefer external predictions to learners, and refuse when the score lacks something."""
    given = {name: OutOfFold(v[:, None]) for name, v in external.items() if v is not None}
    m, l, g = (given.get(name, learners.get(name)) for name in ROLES)
    if "ml_g" in given:
        if pool or not score.fits_g:
            raise InputError(
                "External predictions of ml_g are used as they are, which leaves nothing for "
                f"{'a pool' if pool else 'outcome_mode=l'} to do. Drop one or the other."
            )
        score, l = score.given_g(), given.get("ml_l")
    if m is None or (l is None and score.offset != "g" and "ml_g" not in given):
        name = "ml_m" if m is None else "ml_l"
        raise InputError(f"{name} is a dummy learner. Pass its external_predictions to fit().")
    if score.fits_g and g is None and not pool:
        raise InputError(
            f"The score {score.name!r} needs g, which predictions of ml_l = E[Y|X] do not give. "
            "Pass a real ml_g learner or external predictions of ml_g; or accept the loss of "
            "double robustness with score='partialling out'."
        )
    return Specification(score, Learners.of(m, l, g), folds, pool)


def check_external(external: dict[str, Array | None]) -> None:
    """Refuse external predictions that are not finite."""
    for name, values in external.items():
        if values is not None and not np.isfinite(values).all():
            raise InputError(
                f"The external predictions of {name} are not finite in "
                f"{np.count_nonzero(~np.isfinite(values))} rows. Predict every row out of fold."
            )
