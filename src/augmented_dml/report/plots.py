"""The audit's pictures. They tell series apart by marker and line, so they read in greyscale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from augmented_dml.errors import InputError
from augmented_dml.report.records import EffectAudit
from augmented_dml.report.text import printable

__all__ = ["estimates", "overview", "residuals", "response"]

_Z = 1.96
_YOURS: dict[str, Any] = {"color": "black", "marker": "o", "capsize": 3}
_RIVAL: dict[str, Any] = {"color": "#2a6f97", "marker": "s", "markerfacecolor": "white"}


def literal(text: str, limit: int = 40) -> str:
    """A user's name as a label: short, and never read as mathematics."""
    short = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return printable(short).replace("$", r"\$")


def _finish(ax: Axes, title: str) -> Axes:
    ax.set_title(title, loc="left", fontsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def estimates(effect: EffectAudit, ax: Axes) -> Axes:
    """Both estimates with 95% intervals, and the band of moves too small to count."""
    centre, tolerance = effect.reproduced.estimate, effect.move.tolerance
    ax.axvspan(centre - tolerance, centre + tolerance, color="0.88", label="too small to count")
    ax.errorbar(effect.reported.estimate, 1, xerr=_Z * effect.reported.se, **_YOURS)
    ax.errorbar(effect.challenger.estimate, 0, xerr=_Z * effect.challenger.se, capsize=3, **_RIVAL)
    ax.set(ylim=(-0.6, 2.1), xlabel=f"effect on {literal(effect.outcome)}")
    ax.set_yticks([1, 0], ["Yours", "Challenger"])
    ax.locator_params(axis="x", nbins=5)
    ax.legend(loc="upper right", frameon=False, fontsize=9)
    return _finish(ax, "Estimates and 95% intervals")


def residuals(effect: EffectAudit, ax: Axes) -> Axes:
    """The weakest model's mean residuals along its worst control, beside the challenger's."""
    model = effect.weakest_model
    at = np.arange(len(model.bins))
    yours, errors = [b.yours for b in model.bins], [_Z * b.se for b in model.bins]
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.errorbar(at, yours, yerr=errors, label="yours", **_YOURS)
    ax.plot(at + 0.12, [b.challenger for b in model.bins], "--", label="challenger", **_RIVAL)
    every = len(at) // 12 + 1
    labels = [literal(b.label, 12) for b in model.bins]
    ax.set_xticks(at[::every], labels[::every], rotation=45, ha="right", fontsize=8)
    ax.set(xlabel=literal(model.control), ylabel="mean residual")
    ax.legend(frameon=False, fontsize=9)
    return _finish(ax, f"The {model.model} model's errors")


def response(effect: EffectAudit, ax: Axes) -> Axes:
    """The outcome's residual against the treatment's, with the challenger's slope.

    A binary treatment has no such picture, and the axis is left blank.
    """
    if not effect.response:
        ax.set_axis_off()
        return ax
    at = np.array([point.treatment for point in effect.response])
    means, errors = [p.outcome for p in effect.response], [_Z * p.se for p in effect.response]
    ax.errorbar(at, means, yerr=errors, linestyle="", markersize=4, label="bin means", **_YOURS)
    ax.plot(at, effect.challenger.estimate * at, "--", color=_RIVAL["color"], label="challenger")
    ax.set(
        xlabel=f"residual of {literal(effect.treatment)}",
        ylabel=f"residual of {literal(effect.outcome)}",
    )
    ax.legend(frameon=False, fontsize=9)
    return _finish(ax, "Is the response a straight line?")


def overview(effects: Sequence[EffectAudit]) -> Any:
    """A figure with a row of the three pictures for each effect."""
    from matplotlib import pyplot

    size = (13, 3.8 * len(effects))
    figure, axes = pyplot.subplots(
        len(effects), 3, figsize=size, layout="constrained", squeeze=False
    )
    for effect, row in zip(effects, axes, strict=True):
        for draw, ax in zip((estimates, residuals, response), row, strict=True):
            draw(effect, ax)
    return figure


def shared_out(ax: Axes | None, sizes: Sequence[float], height: float) -> list[Axes]:
    """Axes of these relative sizes, one under another, in the place of any ``ax``."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    if len(sizes) == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise InputError("Several outcomes need an axis from subplots, which can be split.")
    grid = place.subgridspec(len(sizes), 1, height_ratios=sizes)
    ax.set_subplotspec(grid[0])
    return [ax, *(ax.figure.add_subplot(grid[j]) for j in range(1, len(sizes)))]
