"""Reads any fitted model, importing only the host that it came from."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from augmented_dml._did.analysis import StaggeredAnalysis, read_did
from augmented_dml._did.result import DiD
from augmented_dml._estimands.analysis import Analysis, AverageAnalysis
from augmented_dml._estimate.analyses import analyses
from augmented_dml._estimate.result import Estimate
from augmented_dml._result import Result
from augmented_dml.errors import InputError
from augmented_dml.report.column import Column
from augmented_dml.report.journal import Table

_DOUBLEML = {
    "DoubleMLPLR",
    "DoubleMLPLPR",
    "DoubleMLIRM",
    "DoubleMLPLIV",
    "DoubleMLDIDMulti",
    "DoubleMLAPOS",
    "DoubleMLIIVM",
}
_ECONML = {"LinearDML", "OrthoIV"}

Audited = Analysis | AverageAnalysis | StaggeredAnalysis


def _ancestors(fit: Any) -> set[str]:
    return {kind.__name__ for kind in type(fit).__mro__}


def read_fit(fit: Any, data: dict[str, Any], *, seed: int, n_jobs: int | None) -> Sequence[Audited]:
    """One analysis for each of the fit's treatments and outcomes."""
    given = {name: values for name, values in data.items() if values is not None}
    if "DoubleMLDIDAggregation" in _ancestors(fit) or (
        isinstance(fit, Result) and not isinstance(fit, Estimate | DiD)
    ):
        raise InputError("This result has no models. Audit the fit that it was derived from.")
    if _ECONML & _ancestors(fit):
        from augmented_dml.econml._read import read_linear_dml

        return read_linear_dml(fit, given, seed=seed, n_jobs=n_jobs)
    if not (isinstance(fit, Estimate | DiD) or _DOUBLEML & _ancestors(fit)):
        raise InputError(
            f"Expected a result of estimate or did, or a fitted {', '.join(sorted(_DOUBLEML))}, "
            f"LinearDML or OrthoIV, not {type(fit).__name__}. For a table, call "
            f"audit_frame(data, outcome=..., treatment=...); for other software, audit_predictions."
        )
    if given:
        raise InputError(
            f"This fit holds its own data and clusters, so leave out {', '.join(given)}."
        )
    if isinstance(fit, Estimate):
        return analyses(fit._fits, n_jobs)
    if isinstance(fit, DiD):
        return [read_did(fit, n_jobs)]
    from augmented_dml.doubleml._read import read_plr
    from augmented_dml.doubleml._read_did import read_did_multi
    from augmented_dml.doubleml._read_irm import read_apos, read_iivm, read_irm
    from augmented_dml.doubleml._read_panel import read_plpr

    if "DoubleMLDIDMulti" in _ancestors(fit):
        return [read_did_multi(fit)]
    if "DoubleMLAPOS" in _ancestors(fit):
        return read_apos(fit)
    if "DoubleMLIIVM" in _ancestors(fit):
        return [read_iivm(fit)]
    if "DoubleMLIRM" in _ancestors(fit):
        return [read_irm(fit)]
    if "DoubleMLPLPR" in _ancestors(fit):
        return read_plpr(fit, n_jobs=n_jobs)
    return read_plr(fit, seed=seed, n_jobs=n_jobs)


def table(
    fits: Sequence[Any] | Mapping[str, Any], *, digits: int | None = None, stars: bool = True
) -> Table:
    """Put fits side by side, for the terminal, LaTeX, HTML and CSV.

    Parameters
    ----------
    fits : list, or dict from each column's title
        Results of :func:`estimate` and :func:`did`, and fitted DoubleML or ``LinearDML`` models.
    digits : int, optional
        Decimal places. By default each standard error shows three digits.
    stars : bool
        Whether to mark p-values under 0.1, 0.05 and 0.01.
    """
    if not isinstance(fits, Mapping):
        listed = fits if isinstance(fits, list | tuple) else [fits]
        fits = {f"({number})": fit for number, fit in enumerate(listed, 1)}
    if not fits:
        raise InputError("There is nothing to put in the table. Give a list of fits.")
    if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= 15):
        raise InputError(f"digits must be None or a whole number from 0 to 15, not {digits!r}.")
    columns: dict[str, Column] = {}
    for title, fit in fits.items():
        by_outcome = _columns(fit)
        for column in by_outcome:
            name = f"{title} {column.outcome}" if len(by_outcome) > 1 else str(title)
            if columns.setdefault(name, column) is not column:
                raise InputError(f"Two columns would be titled {name!r}. Give each its own title.")
    return Table(columns, digits, bool(stars))


def _columns(fit: Any) -> list[Column]:
    if isinstance(fit, Result):
        return fit._columns()
    if {"DoubleMLDIDMulti", "DoubleMLDIDAggregation"} & _ancestors(fit):
        from augmented_dml.doubleml._read_did import cells_column, means_column

        return [cells_column(fit) if "DoubleMLDIDMulti" in _ancestors(fit) else means_column(fit)]
    if "DoubleMLAPOS" in _ancestors(fit):
        from augmented_dml.doubleml._column import levels_column

        return [levels_column(fit)]
    if "DoubleML" in _ancestors(fit):
        from augmented_dml.doubleml._column import column

        return [column(fit)]
    if _ECONML & _ancestors(fit):
        from augmented_dml.econml._column import columns

        return columns(fit)
    raise InputError(
        "A table takes results of estimate and did, and fitted DoubleML, LinearDML or OrthoIV "
        f"models, not {type(fit).__name__}."
    )
