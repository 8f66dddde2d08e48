"""Pictures of response curves."""

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes

from augmented_dml.report.plots import literal


def draw_curves(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each curve with its band. Unsupported doses are dotted and have no band."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    grouped = "group" in table
    curves = table.groupby("group", sort=False, dropna=False) if grouped else [("average", table)]
    for (label, points), marker in zip(curves, cycle("osv^D<>pPXh*"), strict=False):
        curve = points.sort_values("t")
        inside = curve["supported"]
        name = f"{label:g}" if isinstance(label, float) else literal(str(label))
        (line,) = ax.plot(
            curve["t"], curve["estimate"].where(inside), marker=marker, markersize=3, label=name
        )
        colour = line.get_color()
        ax.plot(curve["t"], curve["estimate"], ":", color=colour)
        ax.fill_between(
            curve["t"], curve["lower"], curve["upper"], where=inside, color=colour, alpha=0.2, lw=0
        )
    if not table["supported"].all():
        ax.plot([], [], ":", color="0.3", label="outside the support")
    ax.set(xlabel="dose", ylabel="mean outcome")
    ax.legend(frameon=False, fontsize=8, ncols=2 if grouped else 1)
    return ax
