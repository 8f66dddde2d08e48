"""Reads a fitted model of either host, importing only the host that it came from."""

from typing import Any

from augmented_dml._engine.analysis import Analysis
from augmented_dml.errors import InputError


def read_fit(fit: Any, data: dict[str, Any], *, seed: int, n_jobs: int | None) -> list[Analysis]:
    """One analysis for each of the fit's treatments and outcomes."""
    ancestors = {kind.__name__ for kind in type(fit).__mro__}
    given = {name: values for name, values in data.items() if values is not None}
    if "DoubleMLPLR" in ancestors:
        if given:
            raise InputError(
                f"A DoubleML fit holds its own data and clusters, so leave out {', '.join(given)}."
            )
        from augmented_dml.doubleml._read import read_plr

        return read_plr(fit, seed=seed, n_jobs=n_jobs)
    if "LinearDML" in ancestors:
        from augmented_dml.econml._read import read_linear_dml

        return read_linear_dml(fit, given, seed=seed, n_jobs=n_jobs)
    raise InputError(
        f"Expected a fitted DoubleMLPLR or LinearDML, not {type(fit).__name__}. For a table, call "
        "audit_frame(data, outcome=..., treatment=...); for other software, audit_predictions."
    )
