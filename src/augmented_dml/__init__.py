"""Doubly robust double machine learning for DoubleML and EconML.

The adapters are :mod:`augmented_dml.doubleml` and :mod:`augmented_dml.econml`; importing this
package imports neither host.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from augmented_dml._version import __version__

if TYPE_CHECKING:
    from augmented_dml._audit.entries import audit, audit_frame, audit_predictions, read_arrays
    from augmented_dml._audit.result import Audit

__all__ = ["Audit", "__version__", "audit", "audit_frame", "audit_predictions", "read_arrays"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the reference and the command's help start without scikit-learn.
    if name in __all__:
        return getattr(import_module("augmented_dml._audit.entries"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
