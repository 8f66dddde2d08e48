"""The options that the commands share, and how a command ends."""

import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import augmented_dml
from augmented_dml._files import check_writable, write_all
from augmented_dml.errors import AugmentedDMLError, InputError

_LISTS = (
    "--controls",
    "--categorical",
    "--treatment",
    "--fixed-effects",
    "--units",
    "--instruments",
    "--outcome",
    "--at",
    "--blocks",
    "--propensity",
)


def option(text: str, metavar: str = "COLUMN") -> Any:
    """An option that takes a value."""
    return typer.Option(help=text, metavar=metavar)


File = Annotated[
    Path,
    typer.Argument(help="A .csv, .tsv, .dat, .gz, .xlsx, .parquet, .dta, .sav, .xpt or .rds file."),
]
Outcome = Annotated[str, option("The outcome.")]
Treatment = Annotated[list[str], option("The treatment, or several.", "COLUMN...")]
Controls = Annotated[
    list[str] | None, option("The controls: nothing that the treatment affects.", "COLUMN...")
]
AllControls = Annotated[bool, typer.Option("--all-controls", help="Take all other columns.")]
NoControls = Annotated[bool, typer.Option("--no-controls", help="Take none.")]
NoClusters = Annotated[bool, typer.Option("--no-clusters", help="Not even on a fixed effect.")]
Cluster = Annotated[list[str] | None, option("Cluster labels; twice for two ways.")]
Weights = Annotated[str | None, option("Sampling weights.")]
Extrapolate = Annotated[
    bool, typer.Option("--extrapolate", help="Answer for rows without counterparts too.")
]
ModelY = Annotated[
    str, option("The outcome learner: auto, linear, lasso, forest or boosting.", "NAME")
]
ModelT = Annotated[str, option("The treatment learner, likewise.", "NAME")]
Latex = Annotated[Path | None, option("Write the table as LaTeX.", "OUT")]
Html = Annotated[Path | None, option("Write the table and its plot as a page.", "OUT")]
Csv = Annotated[Path | None, option("Write the table as CSV.", "OUT")]
Save = Annotated[Path | None, option("Save the result, for augmented_dml.load.", "OUT")]
Instruments = Annotated[list[str] | None, option("Instruments for the treatment.", "COLUMN...")]
FixedEffects = Annotated[
    list[str] | None,
    option("Such as the unit and the period; the largest is the cluster.", "COLUMN..."),
]
Seed = Annotated[int, option("Seeds the folds and the learners.", "N")]
Jobs = Annotated[int | None, option("How many fits run at once.", "N")]


@dataclass
class _Reading:
    """The options with which every command of a table ends."""

    categorical: Annotated[
        list[str] | None, option("Numeric controls that are categories.", "COLUMN...")
    ] = None
    drop_missing: Annotated[bool, typer.Option("--drop-missing", help="Drop incomplete rows.")] = (
        False
    )
    fill_missing: Annotated[
        bool,
        typer.Option("--fill-missing", help="Keep rows with a missing control, and mark them."),
    ] = False
    missing: Annotated[
        list[str] | None, option("What means a missing value; 'none' for nothing.", "[COLUMN=]CODE")
    ] = None
    yes: Annotated[
        list[str] | None, option("A label that counts as 1, of a column with two.", "LABEL")
    ] = None
    units: Annotated[list[str] | None, option("Columns of numbers with a unit.", "COLUMN...")] = (
        None
    )
    decimal: Annotated[str | None, option("The decimal mark: '.' or ','.", "MARK")] = None
    thousands: Annotated[str | None, option("The mark between thousands.", "MARK")] = None
    date_order: Annotated[str | None, option("dmy, mdy or ymd.", "ORDER")] = None
    latest_year: Annotated[
        int | None, option("The last year that two digits can mean.", "YEAR")
    ] = None
    encoding: Annotated[str, option("The encoding of a text file.", "NAME")] = "utf-8"
    sheet: Annotated[str | None, option("The sheet of a workbook.", "NAME")] = None


_READING = signature(_Reading).parameters


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for reading, which the command gets from :func:`table_arguments`."""
    own = signature(command).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        command(**{name: given[name] for name in own})

    vars(run)["__signature__"] = Signature([*own.values(), *_READING.values()])
    return run


_ROLES = "outcome", "treatment", "controls", "cluster", "weights", "fixed_effects", "instruments"
_FLAGS: tuple[tuple[str, str, Any], ...] = (
    ("all_controls", "controls", ...),
    ("no_controls", "controls", ()),
    ("no_clusters", "cluster", ()),
)


def table_arguments(context: typer.Context) -> dict[str, Any]:
    """The options that say what the table holds, and the seed, under their names in Python."""
    given = {name: context.params.get(name) for name in (*_ROLES, *_READING)}
    arguments = {k: list(v) if isinstance(v, tuple) else v for k, v in given.items() if v}
    for flag, name, value in _FLAGS:
        if context.params[flag]:
            if name in arguments:
                raise InputError(
                    f"--{flag.replace('_', '-')} clashes with another choice of {name}."
                )
            arguments[name] = value
    return arguments | {
        "random_state": context.params["seed"],
        "n_jobs": context.params["jobs"] or None,
    }


class ListsCommand(TyperCommand):
    """Lets ``--controls a b c`` stand for the option given three times."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat the option before each of its words. The name of a file ends the list."""
        spread: list[str] = []
        current = None
        several = {name for option in self.params if option.multiple for name in option.opts}
        for word in args:
            if word.startswith("--"):
                current = word if word in _LISTS and word in several else None
            elif current and spread[-1] != current:
                if Path(word).suffix and os.path.isfile(word):
                    current = None
                else:
                    spread.append(current)
            spread.append(word)
        return super().parse_args(ctx, spread)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Exit with 2 on any failure, since 1 means a verdict."""
    try:
        yield
    except (AugmentedDMLError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error
    except Exception as error:
        traceback.print_exc()
        raise typer.Exit(2) from error


def check_outputs(file: Path, outputs: list[Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    wanted = [path for path in outputs if path]
    if len({path.resolve() for path in (file, *wanted)}) <= len(wanted):
        raise InputError("The input and each output must be different files. Rename an output.")
    for path in wanted:
        check_writable(path)


def publish(
    result: Any, latex: Path | None, html: Path | None, csv: Path | None, save: Path | None
) -> None:
    """Write the result and its table, and print its summary even if that fails."""
    table = augmented_dml.table([result])
    views = ((latex, table.to_latex), (html, table.to_html), (csv, table.to_csv))
    try:
        write_all({path: view() for path, view in views if path})
        if save:
            result.save(save)
    finally:
        typer.echo(str(result))
