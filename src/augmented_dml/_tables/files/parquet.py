"""Parquet, with what pandas has stored in it about its index and its categories."""

import glob
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from augmented_dml._tables import limits
from augmented_dml._tables.files.common import connect, reading_errors
from augmented_dml._tables.options import Reading
from augmented_dml._tables.source import Loaded, Source


@contextmanager
def source(path: Path, wanted: Sequence[str], reading: Reading) -> Iterator[Source]:
    """The file's table."""
    pattern = glob.escape(str(path.resolve()))
    with connect() as connection:
        with reading_errors(path):
            table = connection.read_parquet(pattern, hive_partitioning=False)
            query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
            found = connection.execute(query, [pattern]).fetchall()
            stored = json.loads(found[0][0]) if found else {}
        limits.check_file_width(len(table.columns))
        index = [n for n in table.columns if re.fullmatch(r"__index_level_\d+__", n)]
        index += [name for name in stored.get("index_columns", ()) if isinstance(name, str)]
        kinds = {column["name"]: column["pandas_type"] for column in stored.get("columns", ())}

        def load(names: Sequence[Any], labels: Collection[Any]) -> Loaded:
            with reading_errors(path):
                limits.check_size(table.shape[0], len(names) - 2)
                places = (f"#{table.columns.index(name) + 1}" for name in names)
                frame = table.project(", ".join(places)).df().set_axis(names, axis=1)
            return {
                name: column.astype("category") if kinds.get(name) == "categorical" else column
                for name, column in frame.items()
            }

        yield Source(table.columns, load, index)
