"""Inputs that come beside the data, one for each row: fixed effects and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.absorption import Factors, factor_codes
from augmented_dml.errors import InputError


def read_factors(given: Any, n: int, frame: pd.DataFrame | None = None) -> Factors:
    """Fixed effects from one array of labels or several, or from names of ``frame``'s columns."""
    return {k: factor_codes(k, labels, n) for k, labels in read_labels(given, n, frame).items()}


def read_labels(given: Any, n: int, frame: pd.DataFrame | None = None) -> dict[Any, Any]:
    """The same, as their labels are."""
    factors: dict[Any, Any] = {}
    for position, (name, labels) in enumerate(() if given is None else _named_parts(given, n)):
        if np.ndim(labels) == 0:
            if frame is None or labels not in frame.columns:
                remedy = "Pass its labels." if frame is None else "Check the name."
                raise InputError(f"The fixed effect {labels!r} is no column of the data. {remedy}")
            name, labels = labels, frame[labels]
        if name is None or name in factors:
            name = f"fixed_effects[{position}]"
        factors[name] = np.asarray(labels)
    return factors


def _named_parts(given: Any, n: int) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        return [*given.items()]
    if isinstance(given, pd.MultiIndex):
        return [(name, given.get_level_values(k)) for k, name in enumerate(given.names)]
    if hasattr(given, "columns"):
        return [(name, given[name]) for name in given.columns]
    if isinstance(given, list | tuple | pd.Index) and len(given) != n:
        return [(getattr(part, "name", None), part) for part in given]
    if np.ndim(given) == 2:
        return [(None, column) for column in np.asarray(given).T]
    return [(getattr(given, "name", None), given)]


def check_order(name: str, given: Any, data: list[Any]) -> None:
    """Refuse a pandas object that has the data's row labels in another order."""
    indexed = pd.Series | pd.DataFrame
    if isinstance(given, Mapping | list | tuple):
        for part in given.values() if isinstance(given, Mapping) else given:
            if isinstance(part, indexed):
                check_order(name, part, data)
    rows = [each.index for each in data if isinstance(each, indexed)]
    if not (rows and isinstance(given, indexed)) or any(map(given.index.equals, rows)):
        return
    if len(given) == len(rows[0]) and rows[0].isin(given.index).all():
        raise InputError(
            f"{name} has the data's row labels in another order, so it could be matched by label "
            f"or by position. Pass {name}.to_numpy() in the order of the data's rows."
        )
