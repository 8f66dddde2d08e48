"""Effects that bend with the dose, or that differ between units.

Both take arrays, and model the residuals of partialling out. Their curves and groups are those of
``estimate``, which takes a table.
"""

from augmented_dml.learners._r_learner import RLearner, r_loss
from augmented_dml.learners._response_curve import ResponseCurve

__all__ = ["RLearner", "ResponseCurve", "r_loss"]
