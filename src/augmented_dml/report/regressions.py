"""Fits of pyfixest and statsmodels, as columns of a table."""

from typing import Any

import numpy as np
import pandas as pd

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


def _pyfixest_clusters(fit: Any) -> list[int]:
    """Its own counts are all the least one. A lean fit keeps no others."""
    ways = getattr(fit, "_cluster_df", None)
    return [int(min(fit._G))] if ways is None else [*map(int, ways[fit._clustervar].nunique())]


def pyfixest_column(fit: Any) -> Column:
    """With instruments it gets no stars, since their strength is not known."""
    table = fit.tidy()[["Estimate", "Std. Error", "Pr(>|t|)", "2.5%", "97.5%"]]
    lower = _details(
        f"pyfixest {fit._method}" + ", instrumented" * fit._is_iv,
        fit._vcov_type_detail,
        rows=int(fit._N),
        clusters=_pyfixest_clusters(fit) if fit._is_clustered else [],
        fixed_effects=[name.strip() for name in (fit._fixef or "").split("+")],
        weighted=fit._has_weights,
    )
    weak = [*table.index] if fit._is_iv else []
    return Column(fit._depvar, _terms(table.index, table), lower, weak=weak)


def statsmodels_column(fit: Any) -> Column:
    """Of a model with one equation. A mixed one shows only its fixed effects."""
    if np.ndim(fit.params) > 1 or not hasattr(fit, "bse"):
        raise InputError("A table takes statsmodels' fits of one equation, with standard errors.")
    model, errors = fit.model, getattr(fit, "cov_type", "")
    kind, groups = type(model).__name__, getattr(fit, "cov_kwds", {}).get("groups", [])
    # Other models keep the weights of their last iteration under the first name.
    given = ["weights"] * (kind == "WLS") + ["var_weights", "freq_weights"]
    ways = pd.DataFrame(np.asarray(groups))
    lower = _details(
        f"statsmodels {kind}",
        errors,
        rows=int(fit.nobs),
        clusters=ways.nunique().tolist() if errors == "cluster" and len(ways) else [],
        weighted=any(np.ptp(getattr(model, name, 1)) > 0 for name in given),
    )
    names = getattr(fit.params, "index", model.exog_names)
    terms = _terms(names, fit.params, fit.bse, fit.pvalues, fit.conf_int())
    terms = terms[: getattr(model, "k_fe", None)]
    # Of an outcome in two columns, the first counts as the success.
    outcome = str(np.ravel(model.endog_names)[0])
    weak = [term.name for term in terms] if hasattr(model, "instrument") else []
    return Column(outcome, terms, lower, weak=weak)
