"""Opens a file by its type. Each reader is imported only when it is needed."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from augmented_dml._tables.limits import check_bytes
from augmented_dml._tables.options import Reading
from augmented_dml._tables.source import Source
from augmented_dml.errors import InputError

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
_R = (".rds", ".rdata", ".rda")
_READERS = {
    **dict.fromkeys((*_TEXT, *(f"{kind}.gz" for kind in _TEXT)), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".dta": "stata",
    **dict.fromkeys((".sav", ".zsav", ".sas7bdat", ".xpt", *_R), "programs"),
}


def opened(data: Any, wanted: Sequence[Any], reading: Reading) -> AbstractContextManager[Source]:
    """A frame, or the table in the file at a path."""
    if isinstance(data, str | PathLike):
        return open_table(Path(data), wanted, reading)
    reading.refuse("a frame", "sheet", "encoding")
    return nullcontext(Source.of(data))


def is_text(data: Any) -> bool:
    """Whether it is the path of a text file."""
    kinds = tuple(kind for kind, reader in _READERS.items() if reader == "text")
    return isinstance(data, str | PathLike) and str(data).lower().endswith(kinds)


@contextmanager
def open_table(path: Path, wanted: Sequence[str], reading: Reading) -> Iterator[Source]:
    """The table whose header has the ``wanted`` columns."""
    kind = next((kind for kind in _READERS if path.name.lower().endswith(kind)), None)
    if kind is None:
        is_pickle = path.suffix.lower() in (".pkl", ".pickle")
        reason = "a pickle can run code" if is_pickle else "unknown file type"
        raise InputError(
            f"Cannot read {path.name}: {reason}. Save the table as .csv, .csv.gz, .tsv, .dat, "
            f".xlsx, .parquet, .dta, .sav, .xpt or .rds."
        )
    if _READERS[kind] != "text":
        reading.refuse(f"a {kind} file", "encoding")
    if _READERS[kind] != "workbook" and kind not in _R:
        reading.refuse(f"a {kind} file", "sheet")
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    check_bytes(path, path.stat().st_size)
    with import_module(f"{__name__}.{_READERS[kind]}").source(path, wanted, reading) as source:
        yield source
