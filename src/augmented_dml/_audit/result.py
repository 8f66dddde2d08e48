"""The audit's result, and its JSON format."""

import json
import math
from dataclasses import asdict, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import pandas as pd

from augmented_dml._core.averages import NAMES
from augmented_dml._files import FilePath, written
from augmented_dml.errors import InputError
from augmented_dml.report.records import AuditRecord

# Raise it with any change to the records, and migrate the earlier versions in ``from_dict``.
FORMAT_VERSION = 3


class Audit(AuditRecord):
    """Whether an estimate rests on a wrong treatment or outcome model.

    ``effects`` holds an audit of each treatment. ``verdict``, ``reported``, ``challenger`` and
    ``move`` are those of the most worrying one.
    """

    def to_frame(self) -> pd.DataFrame:
        """One row for each treatment."""
        return pd.DataFrame(
            {
                "outcome": e.outcome,
                "treatment": e.treatment,
                "verdict": e.verdict,
                "reported": e.reported.estimate,
                "reported_se": e.reported.se,
                "challenger": e.challenger.estimate,
                "challenger_se": e.challenger.se,
                "move": e.move.size,
                "paired_se": e.move.paired_se,
                "move_in_ses": e.move.in_ses,
                "findings": "; ".join(finding.name for finding in e.findings),
            }
            for e in self.effects
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain JSON types. It holds no rows of data."""
        return json.loads(self.to_json())

    def to_json(self, path: FilePath | None = None) -> str:
        """The JSON text, also written to ``path`` if one is given.

        Parameters
        ----------
        path : str or Path, optional
            Where to write it. The text is returned in any case.
        """
        headline = {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "heading": self.heading,
            "reported": asdict(self.reported),
            "challenger": asdict(self.challenger),
        }
        text = json.dumps(headline | asdict(self), indent=2, ensure_ascii=False, allow_nan=False)
        return written(text + "\n", path)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Audit":
        """Rebuild a result from :meth:`to_dict`.

        Parameters
        ----------
        data : dict
            A saved audit, of this or any earlier format.
        """
        version = data.get("format_version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"This audit has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade augmented-dml."
            )
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError("This is not a saved audit: it has no valid format_version.")
        try:
            audit = _build(cls, _migrated(data))
            _check_shape(audit)
        except (KeyError, TypeError) as error:
            raise InputError(f"The saved audit is damaged ({error!r}). Run it again.") from error
        return audit

    @classmethod
    def from_json(cls, path: FilePath) -> "Audit":
        """Load a file written by :meth:`to_json` or by ``--json``.

        Parameters
        ----------
        path : str or Path
            A saved audit, of this or any earlier format.
        """
        try:
            data = json.loads(Path(path).read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is not a saved audit: it is not JSON ({error}).") from error
        return cls.from_dict(data)

    def to_html(self, path: FilePath | None = None, *, detail: bool = False) -> str:
        """One offline page, also written to ``path`` if one is given.

        Parameters
        ----------
        path : str or Path, optional
            Where to write it. The text is returned in any case.
        detail : bool
            Whether to add the losses, other scores and every check.
        """
        from augmented_dml.report.html import page

        return written(page(self, detail=detail), path)

    def to_latex(self, path: FilePath | None = None, *, detail: bool = False) -> str:
        """The verdict and the tables, for a document that loads ``booktabs``.

        Parameters
        ----------
        path : str or Path, optional
            Where to write it. The text is returned in any case.
        detail : bool
            Whether to add the losses, other scores and every check.
        """
        from augmented_dml.report.latex import fragment

        return written(fragment(self, detail=detail), path)

    def plot(self) -> Any:
        """A Matplotlib figure with up to three pictures for each treatment."""
        from augmented_dml.report.plots import overview

        return overview(self.effects)

    def summary(self, *, detail: bool = False) -> str:
        """The report as text. ``detail`` adds the losses, other scores and every check.

        Parameters
        ----------
        detail : bool
            Whether to add the losses, other scores and every check.
        """
        from augmented_dml.report.terminal import plain_text

        return plain_text(self, detail=detail)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from augmented_dml.report.html import page

        return page(self, whole=False)


def _migrated(data: dict[str, Any]) -> dict[str, Any]:
    """A saved audit in the current format.

    Version 1 knew no fixed effects and no readings. Versions 1 and 2 knew one estimand.
    """
    version, effects = data["format_version"], data["effects"]
    if version < 2:
        effects = [
            e | {"setup": {"fixed_effects": [], "columns": []} | e["setup"]} for e in effects
        ]
    if version < 3:
        estimand = {"estimand": NAMES["weighted"]}
        effects = [{"averages": []} | e | {"setup": estimand | e["setup"]} for e in effects]
    return data | {"effects": effects}


def _build(kind: Any, value: Any, name: str = "the audit") -> Any:
    """A record of type ``kind`` from its JSON form. A value of another type is a TypeError."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return kind(**{key: _build(t, value[key], key) for key, t in get_type_hints(kind).items()})
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_build(arguments[0], item, name) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _build(arguments[1], item, name) for key, item in value.items()}
    if origin is UnionType:
        return None if value is None else _build(arguments[0], value, name)
    is_number = kind is float and type(value) in (int, float) and math.isfinite(value)
    if is_number or (value in arguments if origin is Literal else kind is type(value) is not float):
        return value
    raise TypeError(f"{name} cannot be {value!r:.40}")


def _check_shape(audit: AuditRecord) -> None:
    if not audit.effects or any(len(e.models) != 2 or len(e.cells) % 4 for e in audit.effects):
        raise TypeError("an effect, a model or a cell is missing")
