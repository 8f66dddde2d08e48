"""Doubly robust double machine learning, alone or inside DoubleML and EconML.

The adapters are :mod:`augmented_dml.doubleml` and :mod:`augmented_dml.econml`; importing this
package imports neither host.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from augmented_dml._version import __version__

if TYPE_CHECKING:
    from augmented_dml._audit.entries import audit, audit_frame, audit_predictions, reestimate
    from augmented_dml._audit.result import Audit
    from augmented_dml._did.entry import did
    from augmented_dml._did.result import DiD
    from augmented_dml._estimate.doses import Curve
    from augmented_dml._estimate.entry import estimate
    from augmented_dml._estimate.overlap import Overlap
    from augmented_dml._estimate.policy import Policy
    from augmented_dml._estimate.result import Estimate
    from augmented_dml._estimate.targeting import Groups, Targeting
    from augmented_dml._journal import table
    from augmented_dml._load import load
    from augmented_dml._result import Result
    from augmented_dml._tables.arrays import read_arrays
    from augmented_dml.report.journal import Table

__all__ = [
    "Audit",
    "Curve",
    "DiD",
    "Estimate",
    "Groups",
    "Overlap",
    "Policy",
    "Result",
    "Table",
    "Targeting",
    "__version__",
    "audit",
    "audit_frame",
    "audit_predictions",
    "did",
    "estimate",
    "load",
    "read_arrays",
    "reestimate",
    "table",
]

_HOMES = {
    "Curve": "_estimate.doses",
    "Groups": "_estimate.targeting",
    "Policy": "_estimate.policy",
    "Targeting": "_estimate.targeting",
    "DiD": "_did.result",
    "Estimate": "_estimate.result",
    "Overlap": "_estimate.overlap",
    "Result": "_result",
    "Table": "report.journal",
    "did": "_did.entry",
    "estimate": "_estimate.entry",
    "read_arrays": "_tables.arrays",
    "load": "_load",
    "table": "_journal",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the reference and the command's help start without scikit-learn.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, '_audit.entries')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
