"""The ingredients of the omitted-variable bound of Chernozhukov et al. (2022)."""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Data
from augmented_dml._core.solver import Solution


@dataclass(frozen=True)
class SensitivityElements:
    """The bound on the bias is a multiple of √(sigma2 · nu2).

    Attributes
    ----------
    sigma2, nu2 : float
        The mean squares of the final residual and of the Riesz representer.
    psi_sigma2, psi_nu2 : (n,)
        Their scores, on the scale of one row.
    representer : (n,)
    """

    sigma2: float
    nu2: float
    psi_sigma2: Array
    psi_nu2: Array
    representer: Array


def sensitivity_elements(data: Data, solution: Solution) -> SensitivityElements:
    """The elements for the average effect a′β, whose representer is a′E[zz′]⁻¹z."""
    z, n = solution.instrument, len(data.y)
    weights = data.w / data.w.mean()
    representer = z @ np.linalg.solve((z.T * weights) @ z / n, data.average_effect())
    squares = solution.residual**2
    if data.within_variance is not None:
        squares = squares + data.within_variance
    sigma2, nu2 = data.mean(squares), data.mean(representer**2)
    return SensitivityElements(
        sigma2, nu2, weights * (squares - sigma2), weights * (nu2 - representer**2), representer
    )
