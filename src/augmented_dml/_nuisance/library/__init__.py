"""The learners behind ``pool="auto"``. All take weights and missing values, and need no tuning."""

from augmented_dml._nuisance.estimators import Estimator
from augmented_dml._nuisance.library.boosting import Boosting
from augmented_dml._nuisance.library.linear import SparseLinear
from augmented_dml._nuisance.library.smooth import SmoothSurface
from augmented_dml._nuisance.library.stepwise import Stepwise

__all__ = ["Boosting", "SmoothSurface", "SparseLinear", "Stepwise", "default_library"]


def default_library() -> dict[str, Estimator]:
    """The default pool, by the names that reports use."""
    return {
        "lasso": SparseLinear(),
        "splines and kernel": SmoothSurface(),
        "stepwise terms, boosted": Boosting(base=Stepwise()),
        "boosting": Boosting(),
    }
