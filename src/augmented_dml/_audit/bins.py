"""Groups of rows along a control."""

import numpy as np

from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.variance import standard_error

# Reports hold no mean of fewer rows than this, so that they reveal no single row.
MIN_BIN = 5


def bin_codes(control: Control, count: int) -> Indices:
    """Each level if the control has few, otherwise quantile bins; missing values come last."""
    missing = np.isnan(control.values)
    known = control.values[~missing]
    levels = np.unique(known)
    if control.levels is None and len(levels) > max(count, 10):
        levels = np.unique(np.quantile(known, np.arange(1, count) / count, method="lower"))
    codes = np.where(missing, len(levels) + 1, np.searchsorted(levels, control.values))
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def explained(values: Array, codes: Indices, w: Array) -> float:
    """The sum of squares between bins, less what as many bins explain by chance."""
    centred = values - np.average(values, weights=w)
    between = np.bincount(codes, w * centred) ** 2 / np.bincount(codes, w).clip(min=1e-300)
    return float(between.sum() - codes.max() * np.average(centred**2, weights=w))


def filled_bins(codes: Indices, data: Data) -> list[Indices]:
    """The rows of each bin that is large enough to report."""
    counted = data.w > 0
    bins = (np.flatnonzero((codes == code) & counted) for code in range(codes.max() + 1))
    return [rows for rows in bins if len(rows) >= MIN_BIN]


def mean_with_error(values: Array, rows: Indices | slice, data: Data) -> tuple[float, float]:
    """The weighted mean over some rows, and its standard error."""
    values, w = values[rows], data.w[rows]
    mean = float(np.average(values, weights=w))
    clusters = None if data.clusters is None else data.clusters[rows]
    return mean, standard_error(w * (values - mean) / w.sum(), clusters)


def bin_label(control: Control, rows: Indices) -> str:
    """The bin's level, or its mean."""
    mean = control.values[rows].mean()
    if np.isnan(mean):
        return "missing"
    if control.levels is not None:
        return control.levels[round(mean)]
    return f"{mean:,.0f}" if abs(mean) >= 100 else f"{mean:.3g}"
