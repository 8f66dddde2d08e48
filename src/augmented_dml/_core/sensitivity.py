"""The ingredients of the omitted-variable bound of Chernozhukov et al. (2022)."""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Data
from augmented_dml._core.effects import Effects, Scored
from augmented_dml._core.variance import one_by_one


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


def sensitivity_elements(
    data: Data, solution: Scored, contrast: Array | None = None
) -> SensitivityElements:
    """The elements for a′β, by default the average effect. Its representer is a′E[zz′]⁻¹z."""
    weights = data.w / data.w.mean()
    contrast = data.average_effect() if contrast is None else contrast
    representer = representers(data, solution, contrast[None])[:, 0]
    squares = solution.residual**2
    if data.within_variance is not None:
        squares = squares + data.within_variance
    if data.basis is not None:
        # A segment's effect is confounded only by what happens in that segment.
        squares = squares * (np.abs(data.interact(np.ones_like(data.t))) @ np.abs(contrast) > 0)
    sigma2, nu2 = data.mean(squares), data.mean(representer**2)
    return SensitivityElements(
        sigma2, nu2, weights * (squares - sigma2), weights * (nu2 - representer**2), representer
    )


def representers(data: Data, solution: Scored, contrasts: Array) -> Array:
    """E[zz′]⁻¹z along each contrast, in any units. A direction that nothing informs is ignored."""
    z = solution.instrument
    gram = (z.T * data.w) @ z / data.w.sum()
    scale = np.sqrt(np.diag(gram)).clip(min=1e-300)[:, None]
    return z @ (
        np.linalg.lstsq(gram / scale / scale.T, contrasts.T / scale, rcond=1e-15)[0] / scale
    )


def bias_scales(data: Data, solution: Scored, contrasts: Array) -> Effects:
    """√(σ²ν²) for each contrast."""
    scales, influences = [], []
    for contrast in contrasts:
        e = sensitivity_elements(data, solution, contrast)
        scales.append(np.sqrt(e.sigma2 * e.nu2).clip(min=1e-300))
        influences.append((e.sigma2 * e.psi_nu2 + e.nu2 * e.psi_sigma2) / (2 * scales[-1]))
    influence = one_by_one(data, np.column_stack(influences) / len(data.y))
    return Effects.of(np.array(scales), influence, data.clusters)


def robustness_value(ratio: float) -> float:
    """The share r of both residual variances at which r / √(1 − r) reaches ``ratio``."""
    return float(2 * ratio / (ratio + np.sqrt(ratio**2 + 4)))
