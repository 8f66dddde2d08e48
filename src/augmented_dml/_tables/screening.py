"""Reads the controls, and catches the columns and rows that would quietly spoil an estimate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.absorption import absorbed_levels
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array
from augmented_dml._tables.columns import Table
from augmented_dml._tables.limits import MAX_SEGMENTS, check_levels
from augmented_dml._tables.roles import Named
from augmented_dml.errors import InputError

# In smaller groups a column could look like take-up by chance.
MIN_GROUP = 30


def read_controls(
    table: Table, named: Named, values: Mapping[Any, Array], ways: list[Control], notes: list[str]
) -> list[Control]:
    """The controls worth keeping. What a reader should know of them is added to ``notes``."""
    controls = []
    for name in named.controls:
        if (codes := table.identifiers(name)) is not None:
            clusters = [pd.factorize(way.values)[0] for way in ways]
            check_levels(name, int((~absorbed_levels(codes, clusters)).sum()))
        read = table.control(name, categorical=name in named.labelled, is_segments=name == named.by)
        control, known = _as_cluster(read, ways, table), ~np.isnan(read.values)
        if name == named.by:
            check_segments(control)
        causes = (t for t in named.treatments if _is_take_up(control, values[t]))
        if not known.any():
            notes.append(f"The column {name} is empty, and was left out.")
        elif named.has_default_controls and (cause := next(causes, None)) is not None:
            notes.append(
                f"{name} was left out, because it is zero unless {cause} is 1, as a result of "
                "the treatment would be. If it came first, name the controls to keep it."
            )
        else:
            controls.append(control)
            if read.levels and len(np.unique(table.labels(name).values[known])) > len(read.levels):
                notes.append(f"Labels of {name} that differ only in case or spacing were merged.")
            if control.levels is None and _numbers_rows(control.values):
                _check_unsorted(control, {k: values[k] for k in (named.outcome, *named.treatments)})
                notes.append(f"The control {name} only numbers the rows. Leave it out.")
    return controls


def _is_take_up(control: Control, t: Array) -> bool:
    """Whether the control is zero for all the untreated, and not for most of the treated.

    One that is zero for none of the treated is the treatment's copy, which is refused later.
    """
    taken = np.nan_to_num(control.values) != 0
    treated, others = taken[t == 1], taken[t == 0]
    if control.levels is not None or len(treated) + len(others) < np.isfinite(t).sum():
        return False
    is_clear = min(len(treated), len(others)) >= MIN_GROUP and not others.any()
    return bool(is_clear and 0.5 < treated.mean() < 1)


def _numbers_rows(values: Array) -> bool:
    return bool(np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all())


def _check_unsorted(row_numbers: Control, columns: Mapping[Any, Array]) -> None:
    for name, values in columns.items():
        steps = np.diff(values[np.argsort(row_numbers.values)])
        if not ((steps < 0).any() and (steps > 0).any()):
            raise InputError(
                f"The control {row_numbers.name!r} only numbers the rows, which are sorted by "
                f"{name!r}, so it gives that column away. Name the controls without it."
            )


def check_segments(control: Control) -> None:
    """Refuse too few segments, or too many."""
    if not 2 <= (count := len(control.levels or ())) <= MAX_SEGMENTS:
        raise InputError(
            f"by needs 2 to {MAX_SEGMENTS} segments, and {control.name!r} has {count:,}. Group a "
            "number into bands, or merge small segments."
        )


def check_totals(values: list[Array]) -> None:
    """Refuse a last row that holds the sum of the others, in the outcome and each treatment."""
    if (
        all(np.isclose(v[-1], np.nansum(v[:-1]), rtol=1e-3, atol=0) for v in values)
        and values[0][-1]
    ):
        raise InputError("The last row holds the sums of the others. Remove that row of totals.")


def _as_cluster(control: Control, ways: list[Control], table: Table) -> Control:
    """A numeric control that repeats a cluster's labels is the clusters' category."""
    for way in ways if control.levels is None else ():
        first = way.levels[int(way.values[0])] if way.levels and way.values[0] >= 0 else None
        if pd.to_numeric(str(first), errors="coerce") != control.values[0]:
            continue
        labels = pd.to_numeric(pd.Series(way.levels).astype(str), errors="coerce").to_numpy()
        known = ~np.isnan(way.values)
        if np.array_equal(labels[way.values[known].astype(int)], control.values[known]):
            table.how[control.name] = f"{len(labels):,} categories"
            return replace(way, name=control.name)
    return control
