"""Effects that bend with the dose, or that differ between units.

Both learners rest on the residuals of partialling out, so neither is doubly robust.
"""

from augmented_dml.learners._r_learner import RLearner, r_loss
from augmented_dml.learners._response_curve import ResponseCurve

__all__ = ["RLearner", "ResponseCurve", "r_loss"]
