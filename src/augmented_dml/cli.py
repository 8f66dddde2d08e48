"""The ``augmented-dml`` command. It parses, calls and renders."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperCommand

from augmented_dml._files import write_all
from augmented_dml._requirements import SUPPORTED, is_installed, require
from augmented_dml._version import __version__
from augmented_dml.errors import AugmentedDMLError, HostError, InputError

__all__ = ["app"]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_LISTS = ("--controls", "--categorical")


class FailOn(str, Enum):
    """The mildest verdict that fails the command."""

    sensitive = "sensitive"
    inconclusive = "inconclusive"


class _ListsCommand(TyperCommand):
    """Lets ``--controls a b c`` stand for the option given three times."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("--"):
                option = word if word in _LISTS else None
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except (AugmentedDMLError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"augmented-dml {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Audit a double machine learning analysis, or check the installed adapters."""


def _option(text: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=text, metavar=metavar)


@app.command(cls=_ListsCommand)
def audit(
    file: Annotated[Path, typer.Argument(help="A .csv, .tsv, .parquet or .dta file.")],
    outcome: Annotated[str, _option("The outcome.")],
    treatment: Annotated[list[str], _option("The treatment; repeat it for several.")],
    controls: Annotated[
        list[str] | None, _option("The controls; by default, all other columns.", "COLUMN...")
    ] = None,
    cluster: Annotated[list[str] | None, _option("Cluster labels; twice for two ways.")] = None,
    weights: Annotated[str | None, _option("Sampling weights.")] = None,
    categorical: Annotated[
        list[str] | None, _option("Numeric controls that are categories.", "COLUMN...")
    ] = None,
    model_y: Annotated[
        str | None,
        _option("The outcome learner: linear (default), lasso, forest, boosting.", "NAME"),
    ] = None,
    model_t: Annotated[str | None, _option("The treatment learner, likewise.", "NAME")] = None,
    m_hat: Annotated[str | None, _option("Your out-of-fold predictions of the treatment.")] = None,
    l_hat: Annotated[str | None, _option("Your out-of-fold predictions of the outcome.")] = None,
    g_hat: Annotated[str | None, _option("Your predictions of g, for the IV-type score.")] = None,
    fold: Annotated[str | None, _option("The test fold of each of your predictions.")] = None,
    drop_missing: Annotated[
        bool, typer.Option("--drop-missing", help="Drop incomplete rows.")
    ] = False,
    decimal: Annotated[str, _option("The decimal mark: '.' or ','.", "MARK")] = ".",
    encoding: Annotated[str, _option("The encoding of a text file.", "NAME")] = "utf-8",
    tolerance: Annotated[float, _option("The smallest move that counts, in SEs.", "X")] = 0.5,
    seed: Annotated[int, _option("Seeds the folds and the learners.", "N")] = 0,
    jobs: Annotated[int | None, _option("How many fits run at once.", "N")] = None,
    html: Annotated[Path | None, _option("Write the report as one offline page.", "OUT")] = None,
    json: Annotated[Path | None, _option("Write the result as JSON.", "OUT")] = None,
    fail_on: Annotated[
        FailOn | None, typer.Option(help="Exit with 1 on this verdict or a worse one.")
    ] = None,
) -> None:
    """Ask whether a table's analysis rests on a wrong treatment or outcome model.

    Errors exit with 2.
    """
    from augmented_dml._audit.entries import audit_frame, audit_predictions
    from augmented_dml._tables.files import read_table
    from augmented_dml.report.terminal import show

    with _reporting_errors():
        _check_outputs(file, [path for path in (html, json) if path])
        data = read_table(file, [outcome, *treatment], encoding=encoding)
        options: dict[str, Any] = {
            "outcome": outcome,
            "treatment": treatment,
            "controls": _split(controls, data.columns) or None,
            "cluster": cluster or None,
            "weights": weights,
            "categorical": _split(categorical, data.columns),
            "drop_missing": drop_missing,
            "decimal": decimal,
            "tolerance": tolerance,
            "random_state": seed,
            "n_jobs": jobs or None,
        }
        predictions: dict[str, Any] = {"m_hat": m_hat, "l_hat": l_hat, "g_hat": g_hat, "fold": fold}
        if not any(predictions.values()):
            options |= {"model_y": model_y or "linear", "model_t": model_t or "linear"}
            result = audit_frame(data, **options)
        elif model_y or model_t:
            raise InputError(
                "Give either learners (--model-y, --model-t) or columns of predictions."
            )
        else:
            result = audit_predictions(data, **predictions, **options)
        views = ((html, result.to_html), (json, result.to_json))
        write_all({path: view() for path, view in views if path})
    show(result, Console())
    if fail_on and result.verdict in ("sensitive", fail_on.value):
        raise typer.Exit(1)


def _split(names: list[str] | None, columns: Any) -> list[str]:
    """Names given with commas between them, unless a column has that very name."""
    parts = ([name] if name in columns else name.split(",") for name in names or ())
    return [part for each in parts for part in each if part.strip()]


def _check_outputs(file: Path, outputs: list[Path]) -> None:
    paths = [path.resolve() for path in (file, *outputs)]
    if len(set(paths)) < len(paths):
        raise InputError("The input, --html and --json must be different files. Rename an output.")
    for path in outputs:
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")


@app.command()
def check() -> None:
    """Hold the adapters of the installed hosts to the NumPy reference.

    Exits with 1 if a case differs, and with 2 if no supported host is installed.
    """
    from augmented_dml._progress import progress
    from augmented_dml._tally import track
    from augmented_dml.conformance import CASES, TOLERANCE, compare

    hosts = [host for host in SUPPORTED if is_installed(host)]
    failed = False
    with _reporting_errors():
        if not hosts:
            needs = " ".join(f'"{host}{versions}"' for host, versions in SUPPORTED.items())
            raise HostError(f"Neither host is installed. Run: pip install {needs}")
        for host in hosts:
            require(host)
    for host in SUPPORTED:
        if host not in hosts:
            typer.echo(f"{host}: not installed")
            continue
        with progress(f"Checking {host}"):
            cases = [case for case in CASES if host in case.hosts]
            errors = {case.id: compare(case, host).error for case in track(cases)}
        wrong = {name: error for name, error in errors.items() if not error <= TOLERANCE}
        for name, error in wrong.items():
            typer.echo(f"{host}: {name} differs by {error:.1e}")
        typer.echo(
            f"{host}: {len(errors) - len(wrong)} of {len(errors)} cases match the reference; "
            f"the largest relative difference is {max(errors.values()):.1e}"
        )
        failed = failed or bool(wrong)
    if failed:
        raise typer.Exit(1)
