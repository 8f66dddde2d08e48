"""The correction that gives an average response curve an honest band."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from augmented_dml._core.data import Array, Indices
from augmented_dml._core.variance import standard_error

# With fewer effective rows near a dose, its band cannot be estimated.
_MIN_ROWS = 5


def bandwidth(v: Array, n: int) -> float:
    """Silverman's rule for n draws of the treatment's residual."""
    spread = float(np.subtract(*np.quantile(v, [0.75, 0.25])) / 1.34)
    return 0.9 * min(v.std(), spread or np.inf) * n**-0.2


def inverse_density(v: Array) -> Array:
    """1 / p(tᵢ | xᵢ), for a dose that is m(x) plus noise of one distribution; capped."""
    clipped = v.clip(*np.quantile(v, [0.002, 0.998]))
    counts, edges = np.histogram(clipped, bins=512)
    smooth = gaussian_filter1d(counts.astype(float), bandwidth(v, len(v)) / (edges[1] - edges[0]))
    density = np.interp(clipped, (edges[1:] + edges[:-1]) / 2, smooth)
    return 1 / density.clip(min=np.quantile(density, 0.02))


@dataclass(frozen=True)
class Correction:
    """The model's mean error near a dose, weighted to stand for all rows.

    Adding it to the model's average prediction is the kernel estimator of Colangelo and Lee
    (2020). Its noise, unlike the model's bias, can be measured.
    """

    t: Array
    residual: Array
    weights: Array
    width: float
    clusters: Indices | None

    def at(self, dose: float) -> tuple[float, float]:
        """The correction and its standard error, which is NaN where rows are too few."""
        w = self.weights * np.exp(-0.5 * ((self.t - dose) / self.width) ** 2)
        near = np.abs(self.t - dose) < 2 * self.width
        if near.sum() < _MIN_ROWS:
            return 0.0, np.nan
        w /= w.sum()
        mean = float(w @ self.residual)
        return mean, standard_error(w * (self.residual - mean) / (1 - w), self.clusters)
