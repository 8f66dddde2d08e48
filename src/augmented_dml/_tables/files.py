"""Reads a table from a CSV, TSV, Parquet or Stata file."""

import csv
import glob
import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import duckdb
import pandas as pd

from augmented_dml._tables.columns import plain_name, unknown_column
from augmented_dml._tables.limits import MAX_BYTES, MAX_CELLS, MAX_ROWS
from augmented_dml._tables.options import Reading
from augmented_dml.errors import InputError

# The header is looked for in this many lines, so a title may stand above it.
HEADER_LINES = 50
SEPARATORS = ",;\t|"
_TEXT = (".csv", ".tsv", ".tab", ".txt")


def read_table(path: Path, wanted: Sequence[str], reading: Reading) -> pd.DataFrame:
    """The table that has the ``wanted`` columns. Cells of a text file stay text."""
    encoding = reading.encoding
    kind = path.suffix.lower()
    if kind not in (*_TEXT, ".parquet", ".pq", ".dta"):
        reason = "a pickle can run code" if kind in (".pkl", ".pickle") else "unknown file type"
        raise InputError(
            f"Cannot read {path.name}: {reason}. Save the table as .csv, .tsv, .parquet or .dta."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB. Take a sample."
        )
    if kind in _TEXT:
        try:
            return _read_text(path.read_text(encoding=encoding).removeprefix("\ufeff"), wanted)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{path.name} cannot be read as {encoding} ({error}). Name its encoding, such as "
                "--encoding cp1252 or --encoding utf-16."
            ) from error
    try:
        if kind == ".dta":
            return pd.read_stata(path, convert_categoricals=False)
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            table = connection.read_parquet(glob.escape(str(path.resolve())))
            _check_size(*table.shape)
            return table.df()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path.name} is not a readable {kind} file: {error}") from error


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The file has {rows:,} rows and {columns:,} columns. The limits are {MAX_ROWS:,} rows "
            f"and {MAX_CELLS:,} cells. Take a sample."
        )


def _find_header(text: str, wanted: Sequence[str]) -> tuple[int, str]:
    """The number of lines above the header, and the separator under which it names the columns."""
    names = set(map(plain_name, wanted))

    def fit(cells: list[str]) -> tuple[int, int]:
        # Among lines that name as many wanted columns, the header has the most words.
        return len(names & set(map(plain_name, cells))), sum(c.strip()[:1].isalpha() for c in cells)

    readings = [
        (*fit(cells), -number, separator, cells)
        for number, line in enumerate(islice(io.StringIO(text), HEADER_LINES))
        for separator in SEPARATORS
        for cells in [line.replace('"', "").strip("\n").split(separator)]
    ]
    found, _, number, separator, cells = max(readings, key=lambda reading: reading[:3])
    if not found:
        raise InputError(
            f"{unknown_column(wanted[0], cells)} Fields must be separated by commas, semicolons, "
            "tabs or bars; if the names look garbled, give the file's --encoding."
        )
    return -number, separator


def _read_text(text: str, wanted: Sequence[str]) -> pd.DataFrame:
    if not text.strip():
        raise InputError("The file is empty. Save the table with a header and its rows.")
    above, separator = _find_header(text, wanted)
    lines = islice(io.StringIO(text), above, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    try:
        header = [name.strip() for name in next(reader)]
        _check_size(text.count("\n") - above - 1, len(header))
        # An unnamed first column is the row index that R and pandas write.
        named = [j for j, name in enumerate(header) if name]
        unnamed = [j for j, name in enumerate(header) if j and not name]
        for row in reader:
            if not "".join(row).strip():
                continue
            stray = [row[j] for j in unnamed if j < len(row)] + row[len(header) :]
            if len(row) <= named[-1] or "".join(stray).strip():
                raise InputError(
                    f"Line {above + reader.line_num} does not fit the header's {len(named)} named "
                    f"columns: {separator.join(row)[:60]!r}. Remove notes and name every column; "
                    "quote values that contain the separator."
                )
            rows.append([row[j] for j in named])
    except csv.Error as error:
        raise InputError(
            f"Line {above + reader.line_num} cannot be read ({error}). Check its quotation marks."
        ) from error
    return pd.DataFrame(rows, columns=[header[j] for j in named], dtype=object)
