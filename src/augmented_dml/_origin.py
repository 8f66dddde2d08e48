"""How a result was made, in plain values that hold no data."""

import math
import platform
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn")
_LONGEST = 300


def origin(call: str, options: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The function, its options but the table, the seed, and the versions."""
    own = {k: v for k, v in options.items() if k not in ("data", "reading") and v is not None}
    versions = {"augmented-dml": __version__, "python": platform.python_version()}
    versions |= {name: import_module(name).__version__ for name in _LIBRARIES}
    plain = _plain(own | options.get("reading", {}))
    return {"call": call, "options": plain, "seed": seed, "versions": versions}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | pd.Index):
        return [*map(_plain, value)]
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return "..." if value is ... else " ".join(repr(value).split())[:_LONGEST]
