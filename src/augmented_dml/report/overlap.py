"""The picture of overlap."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from augmented_dml._core.data import Array
from augmented_dml.report.plots import shared_out


def draw_overlap(
    e: Array, before: Sequence[Array], after: Sequence[Array], ax: Axes | None
) -> Axes:
    """The treated's chances above the axis and the untreated's below, filled and then weighted."""
    (ax,) = shared_out(ax, [1], 3.6)
    edges = np.linspace(0, 1, 21)
    arms = ("treated", 1, "#2a6f97"), ("untreated", -1, "0.55")
    for (name, sign, colour), plain, weighted in zip(arms, before, after, strict=True):
        first, second = (
            sign * np.histogram(e, edges, weights=w / w.sum())[0] for w in (plain, weighted)
        )
        ax.stairs(first, edges, fill=True, color=colour, alpha=0.6, label=name)
        ax.stairs(second, edges, color="black", label="after weighting" if sign < 0 else None)
    ax.set(xlim=(0, 1), xlabel="chance of treatment", ylabel="share of the arm")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{abs(share):.0%}"))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
