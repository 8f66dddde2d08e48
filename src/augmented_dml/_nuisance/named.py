"""Learners that go by a name."""

from typing import Any, Literal, get_args

from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression

from augmented_dml._nuisance.estimators import Estimator, seeded
from augmented_dml._nuisance.learners import Learner, library
from augmented_dml._nuisance.library import SparseLinear
from augmented_dml.errors import InputError

LearnerName = Literal["linear", "lasso", "forest", "boosting"]


def named_learner(role: str, learner: LearnerName | Estimator, seed: int) -> Learner:
    """A learner from its name, or the estimator as it is."""
    is_ours = isinstance(learner, str) and learner in get_args(LearnerName)
    if is_ours:
        learner = {
            "linear": LinearRegression(),
            "lasso": SparseLinear(ridge=False),
            "forest": RandomForestRegressor(min_samples_leaf=5, max_features=0.5),
            "boosting": HistGradientBoostingRegressor(),
        }[learner]
    elif not hasattr(learner, "fit") or isinstance(learner, type):
        raise InputError(
            f"Unknown {role} {learner!r}. Choose one of {', '.join(get_args(LearnerName))}, "
            "or give a scikit-learn estimator."
        )
    return Learner(role, (seeded(learner, seed),), is_ours)


def candidates(role: str, choice: Any, seed: int) -> list[Learner]:
    """The learners of one role: ``"auto"``, a name, an estimator, or a list of those."""
    if isinstance(choice, list | tuple) and choice:
        return [learner for each in choice for learner in candidates(role, each, seed)]
    if isinstance(choice, str) and choice == "auto":
        return library(seed)
    return [named_learner(role, choice, seed)]
