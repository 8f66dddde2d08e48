"""The largest tables that are read."""

from pathlib import Path

from augmented_dml.errors import InputError

MAX_BYTES = 250_000_000
MAX_LINE = 2_000_000
MAX_FILE_COLUMNS = 10_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_LEVELS = 100
MAX_SEGMENTS = 30
MAX_ARMS = 50
MAX_EFFECTS = 1_000
MAX_COUNT = 10**12


def check_bytes(path: Path, size: int) -> None:
    """Refuse a file that is too large, as it is or unpacked."""
    if size > MAX_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB, which also applies to a "
            "file once it is unpacked. Take a sample."
        )


def check_line(line: str) -> None:
    """Refuse a line that was cut off at the limit."""
    if len(line) >= MAX_LINE:
        raise InputError(f"A line is over the limit of {MAX_LINE:,} characters. Check the file.")


def check_file_width(columns: int) -> None:
    """Refuse a file with too many columns, however few are used."""
    if columns > MAX_FILE_COLUMNS:
        raise InputError(
            f"The file has {columns:,} columns, and the limit is {MAX_FILE_COLUMNS:,}. Save only "
            "the columns that you need."
        )


def check_size(rows: int, columns: int) -> None:
    """Refuse too many rows, columns or cells."""
    if rows > MAX_ROWS:
        raise InputError(f"The table has too many rows; the limit is {MAX_ROWS:,}. Take a sample.")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The controls take {columns:,} columns, counting each category, and the limit is "
            f"{MAX_COLUMNS:,} columns. Name fewer controls."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The controls take {columns:,} columns on {rows:,} rows, counting each category, and "
            f"the limit is {MAX_CELLS:,} cells. Name fewer controls, or take a sample."
        )


def check_written_out(why: str, count: float) -> None:
    """Refuse to repeat rows into a table that would be too long."""
    if count > MAX_ROWS:
        raise InputError(
            f"{why} each observation in a row of its own, and {count:,.0f} are over the limit of "
            f"{MAX_ROWS:,} rows. Do without, or take a sample."
        )


def check_effects(rows: int, count: int) -> None:
    """Refuse too many effects, each of which has an influence in every row."""
    if count > (limit := min(MAX_EFFECTS, MAX_CELLS // rows)):
        raise InputError(
            f"The outcomes, arms and segments make {count:,} effects, and on {rows:,} rows the "
            f"limit is {limit:,}. Estimate some at a time."
        )


def check_levels(name: object, count: int) -> None:
    """Refuse a control with too many categories."""
    if count > MAX_LEVELS:
        raise InputError(
            f"The control {name!r} has {count:,} categories, and the limit is "
            f"{MAX_LEVELS}. Make it a fixed effect, with --fixed-effects (fixed_effects=), or "
            "merge its rare categories. If it only identifies rows, name the controls without it."
        )
