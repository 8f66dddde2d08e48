"""The file that holds a result: JSON, with covariances in the place of the rows' influences.

Whatever JSON has no form for is an object with a ``type``. A record's is its class's name, and its
other keys are its fields, or what its ``_state`` gives. Renaming any of those needs a migration.
"""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects
from augmented_dml._files import FilePath, written
from augmented_dml.errors import InputError

FORMAT, VERSION = "augmented-dml result", 1


def write(result: Any, origin: Mapping[str, Any], path: FilePath) -> None:
    """All at once, or not at all."""
    content = {**origin, "result": _encoded(result)}
    head = {"format": FORMAT, "format_version": VERSION, "sha256": _digest(content)}
    written(json.dumps(head | content, separators=(",", ":"), allow_nan=False) + "\n", path)


def read(path: FilePath, kinds: Iterable[type]) -> Any:
    """A result that is made of these kinds of record. Nothing in the file is run or imported."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a saved result, or is damaged: it is not JSON ({error}). Save it again."
        ) from error
    if not (isinstance(content, dict) and content.pop("format", None) == FORMAT):
        raise InputError(f"{path} is not a saved result. For an audit, call Audit.from_json.")
    if isinstance(version := content.pop("format_version", None), int) and version > VERSION:
        raise InputError(
            f"{path} has the format {version}, from a later version of augmented-dml. This one "
            f"reads up to {VERSION}, so upgrade it."
        )
    damaged = InputError(f"{path} is damaged, or was edited. Restore it, or save the result again.")
    if version != VERSION or content.pop("sha256", None) != _digest(content):
        raise damaged
    try:
        return _decoded(content["result"], {kind.__name__: kind for kind in kinds})
    except (LookupError, TypeError, ValueError) as error:
        raise damaged from error


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _encoded(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, list):
        return [*map(_encoded, value)]
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "text": str(value)}
    if (parts := _parts(value)) is None:
        return str(value)
    return {"type": parts[0]} | {key: _encoded(part) for key, part in parts[1].items()}


def _parts(value: Any) -> tuple[str, dict[str, Any]] | None:
    """A value's type, and what it is built from. A label of any other type is kept as text."""
    match value:
        case tuple():
            return "tuple", {"items": [*value]}
        case dict():
            return "dict", {"names": [*value], "items": [*value.values()]}
        case np.ndarray():
            return "array", {"items": value.tolist()}
        case pd.Timestamp():
            return "time", {"text": value.isoformat(), "unit": value.unit, "zone": value.tz}
        case date() if type(value) is date:
            return "date", {"text": value.isoformat()}
        case pd.Period():
            return "period", {"start": value.start_time, "step": value.freqstr}
        case pd.Interval():
            return "interval", {"left": value.left, "right": value.right, "closed": value.closed}
        case pd.Index():
            levels = [[*value.get_level_values(j)] for j in range(value.nlevels)]
            return "index", {"levels": levels, "names": [*value.names]}
        case pd.DataFrame():
            items = [[*column] for _, column in value.items()]
            return "frame", {"items": items, "index": value.index, "columns": value.columns}
        case Effects():
            packed = [*map(_packed, value.covariances)]
            return "effects", {"theta": value.theta, "covariances": packed, "units": value.units}
    if hasattr(value, "_state"):
        return type(value).__name__, value._state()
    if is_dataclass(value):
        return type(value).__name__, {f.name: getattr(value, f.name) for f in fields(value)}
    return None


def _decoded(value: Any, kinds: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decoded(item, kinds) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {key: _decoded(part, kinds) for key, part in value.items() if key != "type"}
    kind = _BUILDERS.get(value["type"]) or kinds[value["type"]]
    return getattr(kind, "_restored", kind)(**parts)


def _packed(symmetric: Array) -> str:
    """Its lower triangle, row by row, as little-endian doubles in base 64."""
    triangle = symmetric[np.tril_indices(len(symmetric))]
    return base64.b64encode(triangle.astype("<f8").tobytes()).decode()


def _effects(theta: Array, covariances: list[str], units: int) -> Effects:
    matrices = np.empty((len(covariances), len(theta), len(theta)))
    rows, columns = np.tril_indices(len(theta))
    for matrix, text in zip(matrices, covariances, strict=True):
        matrix[rows, columns] = matrix[columns, rows] = np.frombuffer(base64.b64decode(text), "<f8")
    return Effects.from_covariances(theta, [*matrices], units)


def _index(levels: list[list[Any]], names: list[Any]) -> pd.Index:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], name=names[0], tupleize_cols=False)


def _time(text: str, unit: Any, zone: str | None) -> pd.Timestamp:
    time = pd.Timestamp(text).as_unit(unit)
    return time.tz_convert(zone) if zone else time


def _frame(items: list[list[Any]], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(items)), index).set_axis(columns, axis=1)


_BUILDERS: dict[str, Any] = {
    "float": lambda text: float(text),
    "tuple": lambda items: tuple(items),
    "dict": lambda names, items: dict(zip(names, items, strict=True)),
    "array": lambda items: np.array(items),
    "time": _time,
    "date": lambda text: date.fromisoformat(text),
    "period": lambda start, step: pd.Period(start, step),
    "interval": pd.Interval,
    "index": _index,
    "frame": _frame,
    "effects": _effects,
}
