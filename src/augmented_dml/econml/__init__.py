"""The adapter for EconML."""

from augmented_dml._requirements import require

require("econml")

from augmented_dml.econml._linear_dml import AugmentedLinearDML  # noqa: E402
from augmented_dml.econml._ortho_iv import AugmentedOrthoIV  # noqa: E402

__all__ = ["AugmentedLinearDML", "AugmentedOrthoIV"]
