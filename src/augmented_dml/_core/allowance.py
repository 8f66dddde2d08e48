"""The allowance for the bias that learning leaves, from its learning curve."""

from collections.abc import Sequence

import numpy as np

from augmented_dml._core.data import Array


def learning_bias(whole: Array, halves: Sequence[Array]) -> Array:
    """b, from the estimates on all rows and on each half.

    Noise cancels in the mean over both halves, so its distance b from the whole shows the error
    that more rows remove. It equals the bias that is left if that falls as 1 / n.
    """
    return np.mean(halves or [whole], axis=0) - whole


def allowance(whole: Array, halves: Sequence[Array]) -> Array:
    """bb′, to be added to a covariance."""
    b = learning_bias(whole, halves)
    return np.outer(b, b)


def scarcity(term: str, size: float, se: float) -> list[str]:
    """A note if the allowance is over twice the sampling error, both of which ``se`` holds."""
    if size**2 <= 4 * (se**2 - size**2):
        return []
    return [
        f"The data are too few for this surface. Possible bias ({size:.2g}), from what the models "
        f"of the controls miss, outweighs sampling error in the interval for {term}, and may be "
        "larger still. More rows, or controls recoded by what you know of their shape, would help."
    ]
