"""Fits of pyfixest and statsmodels, as columns of a table."""

from typing import Any

import numpy as np

from augmented_dml.errors import InputError
from augmented_dml.report.column import Column, Term, details


def _terms(names: Any, *columns: Any) -> list[Term]:
    rows = np.column_stack(columns).tolist()
    return [Term(str(name), *row) for name, row in zip(names, rows, strict=True)]


def _details(estimator: str, errors: str, **facts: Any) -> dict[str, str | int]:
    return details(estimator, "", estimand="coefficient", **facts) | {
        "Splits": "",
        "Errors": errors,
    }


def pyfixest_column(fit: Any) -> Column:
    """With instruments it gets no stars, since their strength is not known."""
    table = fit.tidy()[["Estimate", "Std. Error", "Pr(>|t|)", "2.5%", "97.5%"]]
    lower = _details(
        f"pyfixest {fit._method}" + ", instrumented" * fit._is_iv,
        fit._vcov_type_detail,
        rows=int(fit._N),
        clusters=[*map(int, fit._G[: len(fit._clustervar)])] if fit._is_clustered else [],
        fixed_effects=[name.strip() for name in (fit._fixef or "").split("+")],
        weighted=fit._has_weights,
    )
    weak = [*table.index] if fit._is_iv else []
    return Column(fit._depvar, _terms(table.index, table), lower, weak=weak)


def statsmodels_column(fit: Any) -> Column:
    """Of a model with one equation."""
    if np.ndim(fit.params) > 1:
        raise InputError("A table takes statsmodels' fits of one equation. Fit each on its own.")
    model, errors = fit.model, getattr(fit, "cov_type", "")
    lower = _details(
        f"statsmodels {type(model).__name__}",
        errors,
        rows=int(fit.nobs),
        clusters=np.ravel(getattr(fit, "n_groups", [])).tolist() if errors == "cluster" else [],
        weighted=any(
            np.ptp(own) > 0
            for name in ("weights", "var_weights", "freq_weights")
            # Those of a generalised model's last iteration are not the user's.
            if (own := getattr(model, name, None)) is not None
            and not (name == "weights" and hasattr(model, "var_weights"))
        ),
    )
    names = getattr(fit.params, "index", model.exog_names)
    terms = _terms(names, fit.params, fit.bse, fit.pvalues, fit.conf_int())
    return Column(str(model.endog_names), terms, lower)
