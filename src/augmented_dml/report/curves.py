"""Pictures of curves with bands."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from augmented_dml._core.data import Array
from augmented_dml.report.plots import literal, shared_out


def draw_curves(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each group's ``estimate`` along ``t``, with its band and any joint one.

    Doses that are not ``supported`` are dotted, and have no band.
    """
    (ax,) = shared_out(ax, [1], 4.8)
    grouped = "group" in table
    curves = table.groupby("group", sort=False, dropna=False) if grouped else [("average", table)]
    for (label, points), marker in zip(curves, cycle("osv^D<>pPXh*"), strict=False):
        curve = points.sort_values("t")
        inside = curve["supported"]
        name = f"{label:g}" if isinstance(label, float) else literal(str(label))
        (line,) = ax.plot(curve.t, curve.estimate.where(inside), marker=marker, ms=3, label=name)
        colour = line.get_color()
        ax.plot(curve.t, curve.estimate, ":", color=colour)
        for prefix in ("", "joint_") if "joint_lower" in curve else ("",):
            ends = curve[f"{prefix}lower"], curve[f"{prefix}upper"]
            ax.fill_between(curve.t, *ends, where=inside, color=colour, alpha=0.18, lw=0)
        if inside.sum() == 1:
            ax.vlines(curve.t[inside], curve.lower[inside], curve.upper[inside], color=colour)
    if (table.estimate.notna() & ~table.supported).any():
        ax.plot([], [], ":", color="0.3", label="outside the support")
    ax.set(xlabel="dose", ylabel="mean outcome")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize=8, ncols=2 if grouped else 1)
    return ax


def draw_doses(table: pd.DataFrame, dose: str, ax: Axes | None = None) -> Axes:
    """Each ``outcome`` on its own axis, of which the first is returned."""
    table = table.assign(estimate=table.coef, supported=table.coef.notna())
    table = table if table.group.nunique() > 1 else table.drop(columns="group")
    outcomes = table.groupby("outcome", sort=False)
    axes = shared_out(ax, [1] * outcomes.ngroups, 1 + 2.8 * outcomes.ngroups)
    for own, (outcome, points) in zip(axes, outcomes, strict=True):
        draw_curves(points, own).set(ylabel=f"mean {literal(str(outcome))}")
        own.set_xlabel(f"{literal(dose)}, with pointwise and joint 95% bands")
    return axes[0]


def draw_gains(
    shares: Array, curves: Mapping[str, tuple[Array, Array]], outcome: str, ax: Axes | None = None
) -> Axes:
    """Each arm's gains and their errors along the shares treated, beside a random order's."""
    (ax,) = shared_out(ax, [1], 4.0)
    at = np.append(0, shares)
    for name, parts in curves.items():
        gain, se = (np.append(0, part) for part in parts)
        colour = ax.plot(at, gain, label=literal(name))[0].get_color()
        ax.fill_between(at, gain - 1.96 * se, gain + 1.96 * se, color=colour, alpha=0.18, lw=0)
        ax.plot([0, 1], [0, gain[-1]], "--", color=colour, linewidth=0.9)
    ax.plot([], [], "--", color="0.3", linewidth=0.9, label="in a random order")
    ax.set(xlim=(0, 1), ylabel=f"gain in mean {literal(outcome)}, with a 95% band")
    ax.set_xlabel("share treated, from the highest predicted effect down")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
