"""The largest tables that are read."""

from augmented_dml.errors import InputError

MAX_BYTES = 250_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_LEVELS = 100
MAX_SEGMENTS = 30


def check_size(rows: int, columns: int) -> None:
    """Refuse too many rows, columns or cells."""
    if rows > MAX_ROWS:
        raise InputError(f"The table has {rows:,} rows; the limit is {MAX_ROWS:,}. Take a sample.")
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The controls take {columns:,} columns on {rows:,} rows, counting each category. The "
            f"limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Name fewer controls."
        )


def check_levels(name: object, count: int) -> None:
    """Refuse a control with too many categories."""
    if count > MAX_LEVELS:
        raise InputError(
            f"The control {name!r} has {count:,} categories, and the limit is "
            f"{MAX_LEVELS}. If it is an identifier, list the controls without it (--controls) "
            "or make it the cluster (--cluster); otherwise merge its rare categories."
        )
