"""Reads any fitted model, importing only the host that it came from."""

from collections.abc import Sequence
from typing import Any

from augmented_dml._did.analysis import StaggeredAnalysis, read_did
from augmented_dml._did.result import DiD
from augmented_dml._estimands.analysis import Analysis, AverageAnalysis
from augmented_dml._estimate.analyses import analyses
from augmented_dml._estimate.result import Estimate
from augmented_dml._result import Result
from augmented_dml.errors import InputError

_DOUBLEML = {
    "DoubleMLPLR",
    "DoubleMLPLPR",
    "DoubleMLIRM",
    "DoubleMLPLIV",
    "DoubleMLDIDMulti",
    "DoubleMLAPOS",
    "DoubleMLIIVM",
}
ECONML = {"LinearDML", "OrthoIV"}

Audited = Analysis | AverageAnalysis | StaggeredAnalysis


def ancestors(fit: Any) -> set[str]:
    return {kind.__name__ for kind in type(fit).__mro__}


def read_fit(fit: Any, data: dict[str, Any], *, seed: int, n_jobs: int | None) -> Sequence[Audited]:
    """One analysis for each of the fit's treatments and outcomes."""
    given = {name: values for name, values in data.items() if values is not None}
    if "DoubleMLDIDAggregation" in ancestors(fit) or (
        isinstance(fit, Result) and not isinstance(fit, Estimate | DiD)
    ):
        raise InputError("This result has no models. Audit the fit that it was derived from.")
    if ECONML & ancestors(fit):
        from augmented_dml.econml._read import read_linear_dml

        return read_linear_dml(fit, given, seed=seed, n_jobs=n_jobs)
    if not (isinstance(fit, Estimate | DiD) or _DOUBLEML & ancestors(fit)):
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
        return analyses(fit._rows("The audit"), n_jobs)
    if isinstance(fit, DiD):
        return [read_did(fit, n_jobs)]
    from augmented_dml.doubleml._read import read_plr
    from augmented_dml.doubleml._read_did import read_did_multi
    from augmented_dml.doubleml._read_irm import read_apos, read_iivm, read_irm
    from augmented_dml.doubleml._read_panel import read_plpr

    if "DoubleMLDIDMulti" in ancestors(fit):
        return [read_did_multi(fit)]
    if "DoubleMLAPOS" in ancestors(fit):
        return read_apos(fit)
    if "DoubleMLIIVM" in ancestors(fit):
        return [read_iivm(fit)]
    if "DoubleMLIRM" in ancestors(fit):
        return [read_irm(fit)]
    if "DoubleMLPLPR" in ancestors(fit):
        return read_plpr(fit, n_jobs=n_jobs)
    return read_plr(fit, seed=seed, n_jobs=n_jobs)
