"""The coefficient plot."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from augmented_dml.report.column import Column
from augmented_dml.report.plots import literal, shared_out

_COLOURS = ("black", "#2a6f97", "#b3261e", "#5b7f2b", "#8a5a00")


def height(columns: Sequence[Column]) -> float:
    """A figure's height in inches."""
    return 0.4 + 0.9 * len({*map(_scale, columns)}) + 0.3 * sum(len(c.terms) for c in columns)


def _scale(column: Column) -> str:
    """What its numbers are. Those of one kind share an axis."""
    return f"{column.quantity} {column.outcome}" if column.outcome else "effect"


def draw_coefficients(columns: Mapping[str, Column], ax: Axes | None = None) -> Axes:
    """Each outcome on its own axis, of which the first is returned. They share out its place."""
    scales: dict[str, dict[str, Column]] = {}
    for title, column in columns.items():
        scales.setdefault(_scale(column), {})[title] = column
    sizes = [1 + sum(len(c.terms) for c in own.values()) for own in scales.values()]
    axes = shared_out(ax, sizes, height([*columns.values()]))
    for own, (scale, some) in zip(axes, scales.items(), strict=True):
        is_titled = len(columns) > 1 and any(title != c.outcome for title, c in some.items())
        _draw(some, scale, own, has_legend=is_titled or len(some) > 1)
    return axes[0]


def _draw(columns: Mapping[str, Column], scale: str, ax: Axes, *, has_legend: bool) -> None:
    """A row for each term, in which each model has its own marker and 95% interval."""
    nulls = {column.null for column in columns.values() if column.null is not None}
    sharing: dict[str, list[str]] = {}
    for title, column in columns.items():
        for term in column.terms:
            sharing.setdefault(term.name, []).append(title)
    rows = {name: row for row, name in enumerate(sharing)}
    step = 0.8 / max(map(len, sharing.values()))
    handles, terms = [], [term for column in columns.values() for term in column.terms]
    finite = [v for t in terms for v in (*nulls, t.coef, t.lower, t.upper) if np.isfinite(v)]
    # An interval without end runs off the picture.
    reach = min(finite) - np.ptp(finite) / 2, max(finite) + np.ptp(finite) / 2
    if np.isinf([(term.lower, term.upper) for term in terms]).any():
        ax.set_xlim(reach)
    for (title, column), marker, colour in zip(columns.items(), cycle("osD^vP<>"), cycle(_COLOURS)):
        at = [
            rows[t.name] + step * (sharing[t.name].index(title) - (len(sharing[t.name]) - 1) / 2)
            for t in column.terms
        ]
        _, coef, _, _, lower, upper = zip(*column.terms, strict=True)
        ax.hlines(at, np.clip(lower, *reach), np.clip(upper, *reach), color=colour, linewidth=1.4)
        handles += ax.plot(coef, at, marker, color=colour, markersize=5)
    for null in nulls:
        ax.axvline(null, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(rows)), [literal(name) for name in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{literal(scale)}, with 95% intervals")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    ax.spines[["top", "right"]].set_visible(False)
    if has_legend:
        labels = [*map(literal, columns)]
        ax.legend(handles, labels, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
