"""Stata's files, with their value labels."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from augmented_dml._tables import limits
from augmented_dml._tables.files.common import reading_errors
from augmented_dml._tables.options import Reading
from augmented_dml._tables.source import Loaded, Source

_CELLS_AT_ONCE = 5_000_000


@contextmanager
def source(path: Path, wanted: Sequence[str], reading: Reading) -> Iterator[Source]:
    """The file's table."""
    with reading_errors(path), pd.read_stata(path, iterator=True) as reader:
        columns, sets = list(reader.variable_labels()), reader.value_labels()
        # pandas has no public way to the name of each column's set of labels, or to the rows.
        value_labels = {
            n: sets.get(own, {}) for n, own in zip(columns, reader._lbllist, strict=True)
        }
        rows = reader._nobs
    limits.check_file_width(len(columns))

    def load(names: Sequence[Any], labels: Collection[Any]) -> Loaded:
        limits.check_size(rows, len(names) - 2)
        options = {"columns": names, "chunksize": _CELLS_AT_ONCE // len(columns)}
        with (
            reading_errors(path),
            pd.read_stata(path, convert_categoricals=False, **options) as parts,
        ):
            return dict(pd.concat(parts, ignore_index=True).items())

    # pandas writes its index under this name.
    yield Source(columns, load, [name for name in columns[:1] if name == "index"], value_labels)
