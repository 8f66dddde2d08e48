"""The adapter for DoubleML."""

from augmented_dml._requirements import require

require("doubleml")

from augmented_dml.doubleml._pliv import AugmentedPLIV  # noqa: E402
from augmented_dml.doubleml._plr import AugmentedPLR  # noqa: E402

__all__ = ["AugmentedPLIV", "AugmentedPLR"]
