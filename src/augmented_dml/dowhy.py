"""The bridge to DoWhy: ``method_name="backdoor.augmented_dml.dowhy.AugmentedLinearDML"``."""

from typing import Any

from dowhy.causal_estimators.econml import Econml

from augmented_dml import econml

__all__ = ["AugmentedLinearDML"]


class LinearDML(econml.AugmentedLinearDML):
    """Our estimator under its host's name, by which DoWhy knows a partially linear model.

    Under any other name, its partial-R² refuter would treat it as a fully flexible one.
    """


class AugmentedLinearDML(Econml):
    """DoWhy's EconML estimator, running :class:`augmented_dml.econml.AugmentedLinearDML`.

    ``method_params`` takes ``init_params`` and ``fit_params``, as for EconML's own classes.
    """

    def __init__(self, identified_estimand: Any, **options: Any) -> None:
        options.pop("augmented_dml_estimator", None)
        if "econml_estimator" not in options:
            settings = options.get("init_params", {})
            options["econml_estimator"] = LinearDML(**settings)
        super().__init__(identified_estimand, **options)
