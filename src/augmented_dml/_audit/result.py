"""The audit's result, and its JSON format."""

import json
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import pandas as pd

from augmented_dml._files import FilePath, written
from augmented_dml.errors import InputError
from augmented_dml.report.records import AuditRecord

# Raise it with any change to the records, and migrate the earlier versions in ``from_dict``.
FORMAT_VERSION = 1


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
        """The JSON text, also written to ``path`` if one is given."""
        headline = {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reported": asdict(self.reported),
            "challenger": asdict(self.challenger),
        }
        text = json.dumps(headline | asdict(self), indent=2, ensure_ascii=False, allow_nan=False)
        return written(text + "\n", path)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Audit":
        """Rebuild a result from :meth:`to_dict`."""
        version = data.get("format_version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"This audit has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade augmented-dml."
            )
        if version != FORMAT_VERSION:
            raise InputError("This is not a saved audit: it has no valid format_version.")
        try:
            return _build(cls, data)
        except (KeyError, TypeError) as error:
            raise InputError(f"The saved audit is damaged ({error!r}). Run it again.") from error

    @classmethod
    def from_json(cls, path: FilePath) -> "Audit":
        """Load a file written by :meth:`to_json` or by ``--json``."""
        try:
            data = json.loads(Path(path).read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is not a saved audit: it is not JSON ({error}).") from error
        return cls.from_dict(data)

    def to_html(self, path: FilePath | None = None) -> str:
        """One offline page, also written to ``path`` if one is given."""
        from augmented_dml.report.html import page

        return written(page(self), path)

    def to_latex(self, path: FilePath | None = None) -> str:
        """The verdict and the tables, for a document that loads ``booktabs``."""
        from augmented_dml.report.latex import fragment

        return written(fragment(self), path)

    def plot(self) -> Any:
        """A Matplotlib figure with three pictures for each treatment."""
        from augmented_dml.report.plots import overview

        return overview(self.effects)

    def __repr__(self) -> str:
        from augmented_dml.report.terminal import plain_text

        return plain_text(self)

    def _repr_html_(self) -> str:
        from augmented_dml.report.html import page

        return page(self, whole=False)


def _build(kind: Any, value: Any) -> Any:
    """A record of type ``kind`` from its JSON form."""
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _build(t, value[name]) for name, t in get_type_hints(kind).items()})
    if get_origin(kind) is tuple:
        return tuple(_build(get_args(kind)[0], item) for item in value)
    return value
