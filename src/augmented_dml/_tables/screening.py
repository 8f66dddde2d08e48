"""Reads the controls, and catches the columns and rows that would quietly spoil an estimate."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy

from augmented_dml._core.absorption import absorbed_levels
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array
from augmented_dml._tables.columns import Table
from augmented_dml._tables.limits import MAX_SEGMENTS, check_levels
from augmented_dml._tables.roles import Named
from augmented_dml.errors import InputError

# An order of the rows counts as no accident if its chance is under exp(−this).
_SURPRISE = 25
_GLANCE, _GLIMPSE = 200, 50_000


def read_controls(
    table: Table, named: Named, values: Mapping[Any, Array], ways: list[Control], notes: list[str]
) -> list[Control]:
    """The controls worth keeping. What a reader should know of them is added to ``notes``."""
    controls = []
    for name in named.controls:
        if (codes := table.identifiers(name)) is not None:
            clusters = [pd.factorize(way.values)[0] for way in ways]
            check_levels(name, int((~absorbed_levels(codes, clusters)).sum()))
        read = table.control(name, categorical=name in named.labelled)
        control, known = _as_cluster(read, ways, table), ~np.isnan(read.values)
        if name == named.by:
            check_segments(control)
        if not known.any():
            notes.append(f"The column {name} is empty, and was left out.")
        else:
            controls.append(control)
            if read.levels and len(np.unique(table.labels(name).values[known])) > len(read.levels):
                notes.append(f"Labels of {name} that differ only in case or spacing were merged.")
            is_id = _is_identifier(control.values)
            _check_order(control, values, named, is_id=is_id)
            if is_id and control.levels is None and np.ptp(control.values) == len(known) - 1:
                notes.append(f"The control {name} only numbers the rows. Leave it out.")
    return controls


def _is_identifier(values: Array) -> bool:
    return bool((values == values.round()).all()) and len(pd.unique(values)) == len(values)


def _check_order(
    control: Control, values: Mapping[Any, Array], named: Named, *, is_id: bool
) -> None:
    """Refuse a control that gives the outcome away, or that numbers rows sorted by a treatment."""
    for name in (*named.outcomes, *(named.treatments if is_id else ())):
        if _follows(values[name], control):
            how = "only numbers the rows, which are sorted by" if is_id else "determines"
            raise InputError(
                f"The control {control.name!r} {how} {name!r}, so it gives that column away. Name "
                "the controls without it."
            )


def _follows(target: Array, control: Control) -> bool:
    """Whether the target is a monotone function of the control, beyond chance."""
    known = np.flatnonzero(~np.isnan(target + control.values))[:_GLIMPSE]
    # A few rows clear most controls.
    for rows in (known[:_GLANCE], known):
        order = rows[np.argsort(control.values[rows])]
        steps, is_tied = np.diff(target[order]), np.diff(control.values[order]) == 0
        if control.levels or steps[is_tied].any() or ((steps < 0).any() and (steps > 0).any()):
            return False
    shares = np.unique(target[known], return_counts=True)[1] / len(known)
    return bool(len(known) * entropy(shares) > _SURPRISE)


def check_segments(control: Control) -> None:
    """Refuse too few segments, or too many."""
    if not 2 <= (count := len(control.levels or ())) <= MAX_SEGMENTS:
        raise InputError(
            f"by needs 2 to {MAX_SEGMENTS} segments, and {control.name!r} has {count:,}. Group a "
            "number into bands, or merge small segments."
        )


def check_arms(values: Mapping[Any, Array]) -> None:
    """Refuse yes-or-no treatments that exclude each other. Fitted jointly, their effects mix."""
    flags = {name: v == v.max() for name, v in values.items() if len(np.unique(v)) == 2}
    for (a, first), (b, second) in combinations(flags.items(), 2):
        if not (first & second).any():
            raise InputError(
                f"{a!r} and {b!r} exclude each other, so they are arms of one treatment, and "
                "each coefficient would mix in the other's effect. Give estimate one column of "
                "arms, with any strata as blocks=. For lags beside fixed effects, name "
                "estimand='weighted'."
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
