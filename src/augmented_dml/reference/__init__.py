"""The estimators in plain NumPy, written to be read beside the paper.

Equation numbers are those of Valentin, Detommaso, Li, Opper and Brückner, "On Double
Robustness in Double Machine Learning". Nothing here is shared with the adapters, which the
conformance suite holds to it, and nothing is tuned for speed.

The model is Y = θT + g(X) + U with T = m(X) + V, so that ℓ(X) = E[Y|X] = θ·m(X) + g(X).
"""

from augmented_dml.reference._algebra import Estimate
from augmented_dml.reference._averages import aipw, att, average
from augmented_dml.reference._crossfit import Fit as Fit
from augmented_dml.reference._crossfit import OnFeatures, cross_fit, cross_fit_within, within
from augmented_dml.reference._differences import group_time
from augmented_dml.reference._dml import CrossFit, dml, g_mode
from augmented_dml.reference._experiments import arm_means, late
from augmented_dml.reference._formulas import (
    BiasTerms,
    adml,
    alignment,
    bias_terms,
    fwl,
    robinson,
    z_estimator,
)
from augmented_dml.reference._instruments import InstrumentalFit, anderson_rubin, instrumental
from augmented_dml.reference._neighbours import Neighbours
from augmented_dml.reference._smoothed import smoothed, smoothed_average

__all__ = [
    "BiasTerms",
    "CrossFit",
    "Estimate",
    "InstrumentalFit",
    "Neighbours",
    "OnFeatures",
    "adml",
    "aipw",
    "alignment",
    "anderson_rubin",
    "arm_means",
    "att",
    "average",
    "bias_terms",
    "cross_fit",
    "cross_fit_within",
    "dml",
    "fwl",
    "g_mode",
    "group_time",
    "instrumental",
    "late",
    "robinson",
    "smoothed",
    "smoothed_average",
    "within",
    "z_estimator",
]
