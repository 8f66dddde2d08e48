"""Sets any fits side by side, importing only the hosts that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._estimate.result import Estimate
from augmented_dml._fits import ECONML, ancestors
from augmented_dml._result import Result
from augmented_dml._tables.names import listed
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.column import Column
from augmented_dml.report.journal import Table
from augmented_dml.report.regressions import pyfixest_column, statsmodels_column

_MEAN = "Baseline mean"


def table(
    fits: Sequence[Any] | Mapping[str, Any],
    *,
    terms: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    rows: Mapping[str, Any] | None = None,
    baseline_mean: bool = False,
    digits: int | None = None,
    stars: bool = True,
) -> Table:
    """Put fits side by side, for the terminal, LaTeX, HTML and CSV.

    Parameters
    ----------
    fits : list, or dict from each column's title
        Any of our results, and fitted models of DoubleML, EconML, pyfixest and statsmodels.
    terms : str or list of str, optional
        The terms to show, in this order, by their names or labels.
    labels : dict, optional
        What to call terms and outcomes. Terms of different fits with one label share a row.
    rows : dict, optional
        Rows to add, by name. Each is one value for all, a list, or a dict by the columns' titles.
    baseline_mean : bool
        Whether to add the baseline's mean outcome, for the results of :func:`estimate` with one.
    digits : int, optional
        Decimal places. By default each standard error shows three digits.
    stars : bool
        Whether to mark p-values under 0.1, 0.05 and 0.01.
    """
    if not isinstance(fits, Mapping):
        every = fits if isinstance(fits, list | tuple) else [fits]
        fits = {f"({number})": fit for number, fit in enumerate(every, 1)}
    if not fits:
        raise InputError("There is nothing to put in the table. Give a list of fits.")
    if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= 15):
        raise InputError(f"digits must be None or a whole number from 0 to 15, not {digits!r}.")
    for name, given in (("labels", labels), ("rows", rows)):
        if not (given is None or isinstance(given, Mapping)):
            raise InputError(f"{name} must be a dict, not {given!r:.60}.")
    names = {str(name): str(label) for name, label in (labels or {}).items()}
    columns: dict[str, Column] = {}
    for title, fit in fits.items():
        by_outcome = _columns(fit)
        for column in _with_means(by_outcome, fit) if baseline_mean else by_outcome:
            column = _relabelled(column, names)
            name = f"{title} {column.outcome}" if len(by_outcome) > 1 else str(title)
            if columns.setdefault(name, column) is not column:
                raise InputError(f"Two columns would be titled {name!r}. Give each its own title.")
    if baseline_mean and not any(_MEAN in row for c in columns.values() for row in c.details):
        raise InputError(
            "No fit has a baseline's mean, which needs a result of estimate with arms or a "
            "yes-or-no treatment, and no fixed effects. Add your own with rows=."
        )
    order = _chosen(columns, terms, names)
    for title, column in columns.items():
        own = [term for name in order for term in column.terms if term.name == name]
        if not own:
            found = ", ".join(repr(term.name) for term in column.terms[:10])
            raise InputError(f"{title} has none of those terms, but {found}. Add or label one.")
        columns[title] = column if terms is None else replace(column, terms=own)
    added = [*map(str, rows or {})]
    return Table(_with_rows(columns, rows or {}), digits, bool(stars), order, added)


def _with_means(columns: list[Column], fit: Any) -> list[Column]:
    try:
        means = fit.means._columns() if isinstance(fit, Estimate) else None
    except DeclinedError:
        means = None
    if means is None:
        return columns
    labels = fit._labels
    names = [f"{_MEAN}, {labels.by} = {segment}" for segment in labels.segments] or [_MEAN]
    rows = (
        {name: term.coef for name, term in zip(names, own.terms, strict=False)} for own in means
    )
    return [replace(c, details={**row, **c.details}) for c, row in zip(columns, rows, strict=True)]


def _relabelled(column: Column, names: Mapping[str, str]) -> Column:
    terms = [term._replace(name=names.get(term.name, term.name)) for term in column.terms]
    if len({term.name for term in terms}) < len({term.name for term in column.terms}):
        raise InputError("Two terms of one fit would have the same label. Give each its own.")
    weak = [names.get(name, name) for name in column.weak]
    return replace(
        column, terms=terms, weak=weak, outcome=names.get(column.outcome, column.outcome)
    )


def _chosen(columns: Mapping[str, Column], terms: Any, names: Mapping[str, str]) -> list[str]:
    """The terms to show, by their labels."""
    known = [*dict.fromkeys(term.name for column in columns.values() for term in column.terms)]
    chosen = known if terms is None else [names.get(name, name) for name in map(str, listed(terms))]
    if not chosen or {*chosen} - {*known}:
        raise InputError(f"terms must be some of {', '.join(map(repr, known))}, not {terms!r}.")
    return [*dict.fromkeys(chosen)]


def _cell(value: Any) -> str | float:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return str(value) if isinstance(value, Integral) else float(value)
    return "" if value is None else str(value)


def _with_rows(columns: dict[str, Column], rows: Mapping[str, Any]) -> dict[str, Column]:
    for name, given in rows.items():
        is_titled = isinstance(given, Mapping | pd.Series)
        if is_titled and {*map(str, given.keys())} - {*columns}:
            raise InputError(f"The keys of the row {name!r} must be among {[*columns]}.")
        titled = {str(title): value for title, value in given.items()} if is_titled else {}
        values = [*map(titled.get, columns)] if is_titled else listed(given) or [None]
        if len(values) not in (1, len(columns)):
            raise InputError(
                f"The row {name!r} needs one value, or a list with one for each of the "
                f"{len(columns)} columns."
            )
        pairs = zip(
            columns.items(), [*map(_cell, values)] * (len(columns) // len(values)), strict=True
        )
        columns = {k: replace(c, details={**c.details, str(name): v}) for (k, c), v in pairs}
    return columns


def _columns(fit: Any) -> list[Column]:
    if isinstance(fit, Result):
        return fit._columns()
    if {"DoubleMLDIDMulti", "DoubleMLDIDAggregation"} & ancestors(fit):
        from augmented_dml.doubleml._read_did import cells_column, means_column

        return [cells_column(fit) if "DoubleMLDIDMulti" in ancestors(fit) else means_column(fit)]
    if "DoubleMLAPOS" in ancestors(fit):
        from augmented_dml.doubleml._column import levels_column

        return [levels_column(fit)]
    if "DoubleML" in ancestors(fit):
        from augmented_dml.doubleml._column import column

        return [column(fit)]
    if ECONML & ancestors(fit):
        from augmented_dml.econml._column import columns

        return columns(fit)
    if "FixestMulti" in ancestors(fit):
        raise InputError("This holds several fits. Give the table its to_list().")
    if "Feols" in ancestors(fit):
        return [pyfixest_column(fit)]
    if {"ResultsWrapper", "LikelihoodModelResults"} & ancestors(fit):
        return [statsmodels_column(fit)]
    raise InputError(
        "A table takes results of estimate and did, and fitted DoubleML, LinearDML, OrthoIV, "
        f"pyfixest or statsmodels models, not {type(fit).__name__}."
    )
