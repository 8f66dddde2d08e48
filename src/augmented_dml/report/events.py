"""Effects along a time axis."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from augmented_dml.report.plots import literal, shared_out


def draw_events(
    frame: pd.DataFrame, band: pd.DataFrame, axis: str, outcome: str, ax: Axes | None = None
) -> Axes:
    """Each estimate, with its interval as a thick line and the joint band as a thin one."""
    (ax,) = shared_out(ax, [1], 3.6)
    at = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.vlines(at, band.lower, band.upper, color="#2a6f97", linewidth=0.8, label="joint 95% band")
    ax.vlines(at, frame.lower, frame.upper, color="#2a6f97", linewidth=3, label="95% interval")
    ax.plot(at, frame.coef, "o", color="black", markersize=5)
    if at.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=axis, ylabel=f"effect on {literal(outcome)}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
