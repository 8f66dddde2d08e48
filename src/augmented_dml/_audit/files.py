"""Reads a table from a CSV, TSV, Parquet or Stata file."""

import glob
import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pandas as pd

from augmented_dml._audit.columns import plain_name, unknown_column
from augmented_dml._audit.frames import MAX_CELLS, MAX_ROWS
from augmented_dml.errors import InputError

MAX_BYTES = 500_000_000
# The header is the first of these rows that names the wanted columns.
HEADER_ROWS = 50
_TEXT = (".csv", ".tsv", ".tab", ".txt")


def read_table(
    path: Path, wanted: Sequence[str], *, encoding: str = "utf-8", separator: str | None = None
) -> pd.DataFrame:
    """The file's table. Cells of text files stay text, for ``Table`` to read."""
    kind = path.suffix.lower()
    if kind not in (*_TEXT, ".parquet", ".pq", ".dta"):
        reason = "a pickle can run code" if kind in (".pkl", ".pickle") else "unknown file type"
        raise InputError(
            f"Cannot read {path.name}: {reason}. Save the table as .csv, .tsv, .parquet or .dta."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB. Take a sample.")
    if kind in _TEXT:
        return _under_header(_read_cells(path, encoding, separator), wanted)
    try:
        if kind == ".dta":
            return pd.read_stata(path, convert_categoricals=False)
        with _connect() as connection:
            table = connection.read_parquet(glob.escape(str(path.resolve())))
            _check_size(table)
            return table.df()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path.name} is not a readable {kind} file: {error}") from error


def _connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _check_size(table: duckdb.DuckDBPyRelation) -> None:
    rows, columns = table.shape
    if rows > MAX_ROWS + HEADER_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The file has {rows:,} rows and {columns:,} columns. The limits are {MAX_ROWS:,} rows "
            f"and {MAX_CELLS:,} cells. Take a sample."
        )


def _read_cells(path: Path, encoding: str, separator: str | None) -> pd.DataFrame:
    try:
        text = path.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path.name} cannot be read as {encoding} ({error}). Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16."
        ) from error
    if not text.strip():
        raise InputError(f"{path.name} is empty. Save the table with a header and its rows.")
    with tempfile.TemporaryDirectory() as folder, _connect() as connection:
        # DuckDB reads few encodings, so it gets a copy in UTF-8.
        copy = Path(folder, "table.csv")
        copy.write_text(text, encoding="utf-8")
        try:
            # No row is skipped or taken for a comment, so none can vanish.
            table = connection.read_csv(
                str(copy),
                header=False,
                all_varchar=True,
                null_padding=True,
                parallel=False,
                skiprows=0,
                comment="",
                quotechar='"',
                escapechar='"',
                sep=None if separator is None else separator.replace("\\t", "\t"),
            )
            _check_size(table)
            return table.df()
        except duckdb.Error as error:
            raise InputError(
                f"{path.name} is not a regular table: {' '.join(str(error).splitlines()[:3])} "
                "Check that every row has the same fields, or name the --separator or --encoding."
            ) from error


def _under_header(cells: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """The rows under the header, without those that are empty."""
    top = cells.head(HEADER_ROWS).fillna("").map(str.strip).to_numpy(dtype=object)
    found = [len(set(map(plain_name, wanted)) & set(map(plain_name, row))) for row in top]
    position = max(range(len(top)), key=lambda i: (found[i], found[i] or (top[i] != "").sum()))
    header = list(top[position])
    if not found[position]:
        error = unknown_column(wanted[0], filter(None, header))
        raise InputError(f"{error} If the file was misread, name its --separator or --encoding.")

    rows = cells.iloc[position + 1 :]
    filled = rows.apply(lambda column: column.notna() & (column.astype("string").str.strip() != ""))
    filled = filled.to_numpy(dtype=bool)
    rows, filled = rows[filled.any(axis=1)], filled[filled.any(axis=1)]
    # An unnamed first column is the row index that R and pandas write.
    for j in range(1, len(header)):
        if not header[j] and filled[:, j].any():
            raise InputError(
                f"Data row {filled[:, j].argmax() + 1} has a value in column {j + 1}, which has no "
                "name. Name the column, or quote the values that contain the separator."
            )
    named = [j for j, name in enumerate(header) if name]
    return rows.iloc[:, named].set_axis([header[j] for j in named], axis=1).reset_index(drop=True)
